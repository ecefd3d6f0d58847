"""From a model's URI to a predictor of classes or a detector of events."""

import os

from twostream.inference.detector import Detector
from twostream.inference.opening import open_model
from twostream.inference.predictor import Predictor
from twostream.storage import Location
from twostream.tracking.config import TrackingConfig
from twostream.tracking.registry import locate_model


def load_model(
    uri: str | os.PathLike[str] | Location,
    device: str | None = None,
    tracking_uri: str | None = None,
    trust_code: bool = False,
) -> Predictor | Detector:
    """The model in a folder, under `s3://`, or in MLflow's registry (`models:/NAME/VERSION`).

    A model that names plug-ins imports them only with `trust_code`.
    """
    return open_model(locate_model(uri, TrackingConfig(uri=tracking_uri)), device, trust_code)
