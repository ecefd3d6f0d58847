"""What `mlflow models serve` runs. It takes a video's bytes, and never a path or a URL."""

import os
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from twostream.inference.detector import Detector
from twostream.inference.opening import open_model
from twostream.storage import locate
from twostream.video.errors import VideoError


class ServedModel:
    def __init__(self, path: str) -> None:
        trust_code = os.environ.get("TWOSTREAM_TRUST_CODE") == "1"
        self._model = open_model(locate(path), trust_code=trust_code)

    def predict(self, model_input: pd.DataFrame, params: Any = None) -> list[dict[str, Any]]:
        return [self._answer(video) for video in model_input["video"]]

    def _answer(self, video: bytes) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "video")
            path.write_bytes(video)
            try:
                if isinstance(self._model, Detector):
                    return {"events": self._model.detect(path)}
                return {k: v for k, v in self._model.predict(path).items() if k != "video"}
            except VideoError as error:
                return {"error": str(error).removeprefix(f"{path}: ")}


def _load_pyfunc(path: str) -> ServedModel:
    """MLflow calls this by name."""
    return ServedModel(path)
