"""The script that the recipe `clips` has to beat: frozen X-CLIP under a logistic regression.

It is what one would write without this project, and imports nothing from it.
"""

import time
from collections.abc import Sequence
from os import PathLike

import av
import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import VideoMAEImageProcessor, XCLIPModel

MODEL = "microsoft/xclip-base-patch32"
FRAMES = 8

# A video, the start and the end of a span in seconds (None for the video's own), and a label.
Row = tuple[str | PathLike[str], float | None, float | None, str]


def classify(train: Sequence[Row], test: Sequence[Row]) -> tuple[list[str], float]:
    """The label predicted for each test row, and the seconds that it all took."""
    began = time.perf_counter()
    model = XCLIPModel.from_pretrained(MODEL, dtype=torch.bfloat16).eval()
    processor = VideoMAEImageProcessor.from_pretrained(MODEL)

    @torch.inference_mode()
    def features(row: Row) -> np.ndarray:
        pixels = processor([read_frames(*row[:3])], return_tensors="pt").pixel_values
        return model.get_video_features(pixels.bfloat16()).pooler_output[0].float().numpy()

    classifier = make_pipeline(StandardScaler(), LogisticRegression(C=0.05, max_iter=1000))
    classifier.fit([features(row) for row in train], [label for *_, label in train])
    predictions = classifier.predict([features(row) for row in test]).tolist()
    return predictions, time.perf_counter() - began


def read_frames(
    path: str | PathLike[str], start: float | None, end: float | None
) -> list[np.ndarray]:
    """Evenly spaced RGB frames of the span, from its first to its last."""
    frames = []
    with av.open(str(path), metadata_errors="ignore") as container:
        if start:
            container.seek(int(start * av.time_base))
        for frame in container.decode(video=0):
            if end is not None and frame.time >= end:
                break
            if not start or frame.time >= start:
                frames.append(frame)
    chosen = np.linspace(0, len(frames) - 1, FRAMES).round().astype(int)
    return [frames[index].to_ndarray(format="rgb24") for index in chosen]
