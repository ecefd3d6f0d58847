"""Short clips from the store, each beside its flow, small enough to go inside a page."""

import base64
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from twostream.datasets.sample import Sample
from twostream.errors import InputError, JobError
from twostream.flow.colour import colour_flow
from twostream.report.blocks import Gallery
from twostream.sampling.clip import ClipSource
from twostream.video.encode import write_video

MOST_CLIPS, MOST_BYTES, MOST_SECONDS = 100, 5_000_000, 8  # for all clips of a page
_CLIP_SECONDS, _FPS = 4, 8
_LEAST_SIDE, _MOST_SIDE = 64, 160  # of a frame's longer side
_UNKNOWN_FPS = 25  # for imported frames


def film(galleries: Sequence[Gallery], source: ClipSource) -> dict[tuple[str, int], str]:
    """Data URIs, by the gallery's name and the case's number, for as long as the budget lasts.

    The few cases that a page shows at first get their clips however slow the machine is.
    """
    queue = sorted(
        (g.urgency[n], n, g.name, g.cases[n].sample) for g in galleries for n in g.listed
    )
    clips, room, deadline = {}, MOST_BYTES, time.monotonic() + MOST_SECONDS
    with tempfile.TemporaryDirectory() as scratch:
        for urgency, number, name, sample in queue[:MOST_CLIPS]:
            if urgency >= 0 and time.monotonic() > deadline:
                break
            # A damaged or incomplete store costs a clip, and not the whole report.
            with suppress(InputError, JobError):
                write_video(file := Path(scratch, "clip.mp4"), *_pictures(source, sample))
                uri = "data:video/mp4;base64," + base64.b64encode(file.read_bytes()).decode()
                if (room := room - len(uri)) < 0:
                    break
                clips[name, number] = uri
    return clips


def _pictures(source: ClipSource, sample: Sample) -> tuple[list[np.ndarray], float]:
    """The middle of the sample, and the frame rate that plays it at its true speed."""
    video = source.store.video(sample.content)
    frames, fps = video.frames_between(sample.start, sample.end), video.fps or _UNKNOWN_FPS
    cut, stride = max(len(frames) - round(_CLIP_SECONDS * fps), 0) // 2, max(round(fps / _FPS), 1)
    rows = frames[cut : len(frames) - max(cut, 1) : stride] or frames[:1]  # The last has no flow.
    longer = max(video.size)
    scale = min(max(longer, _LEAST_SIDE), _MOST_SIDE) / longer
    height, width = (max(round(side * scale), 2) for side in video.size)

    def resized(images: np.ndarray) -> np.ndarray:
        size, how = (width, height), cv2.INTER_AREA
        return np.stack([cv2.resize(image, size, interpolation=how) for image in images])

    panes = [resized(video.frames(rows))]
    if layer := source.flow_layers.get("forward"):
        fields = resized(video.flow(layer, rows))
        # One scale for the clip, which a few wild vectors must not set.
        fast = np.quantile(np.linalg.norm(fields[:, ::2, ::2], axis=-1), 0.98)
        panes.append(colour_flow(fields, max(float(fast), 1)))
    return list(np.concatenate(panes, axis=2)), fps / stride
