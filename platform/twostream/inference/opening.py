"""From a saved model's folder to a predictor of classes or a detector of events."""

from twostream.inference.detector import Detector
from twostream.inference.predictor import Predictor
from twostream.models.card import read_card
from twostream.storage import Location


def open_model(
    folder: Location, device: str | None = None, trust_code: bool = False
) -> Predictor | Detector:
    return (Detector if read_card(folder).events else Predictor)(folder, device, trust_code)
