"""What `mlflow models serve` runs. It takes a video's bytes, and never a path on the server."""

import os
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from twostream.inference.predictor import Predictor
from twostream.storage import locate
from twostream.video.errors import VideoError


class ServedModel:
    def __init__(self, folder: str) -> None:
        trust_code = os.environ.get("TWOSTREAM_TRUST_CODE") == "1"
        self._predictor = Predictor(locate(folder), trust_code=trust_code)

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> list[dict[str, Any]]:
        return [self._predict_one(video) for video in model_input["video"]]

    def _predict_one(self, video: bytes) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "video")
            path.write_bytes(video)
            try:
                prediction = self._predictor.predict(path)
            except VideoError as error:
                return {"error": str(error).removeprefix(f"{path}: ")}
        return {"top": prediction["top"], "streams": prediction["streams"]}


def _load_pyfunc(path: str) -> ServedModel:
    """MLflow calls this by name."""
    return ServedModel(path)
