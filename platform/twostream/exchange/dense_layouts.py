"""Dense features and their labels, laid out as ActionFormer and MS-TCN read them."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import yaml

from twostream.datasets.annotation import Annotation
from twostream.errors import InputError
from twostream.events.steps import extent, steps_between, within
from twostream.exchange.event_files import write_activitynet
from twostream.storage import Location

log = logging.getLogger(__name__)

UNLABELLED = "unlabelled"  # the subset of videos, and the label of steps, that have no labels
_BACKGROUND = "background"
_IGNORED_BY_MSTCN = -100  # its loss's `ignore_index`
_USUAL_FPS = 25


class Recording(NamedTuple):
    id: str
    seconds: float
    steps: int
    width: int  # of its features
    subset: str = UNLABELLED
    annotation: Annotation | None = None


Recordings = Callable[[], Iterator[Recording]]
"""Each call goes through them afresh, so that they are never all in memory."""


@dataclass(frozen=True)
class Layout(ABC):
    root: Location
    step: float  # seconds; vector k is centred on (k + 0.5) * step
    fps: float | None  # the model's

    def usable_id(self, name: str) -> str:
        return name

    def check_classes(self, classes: Sequence[str]) -> None:  # noqa: B027
        """Refuse classes that the reader could not tell apart."""

    @abstractmethod
    def features_file(self, video: str) -> Location: ...

    @abstractmethod
    def arranged(self, features: np.ndarray) -> np.ndarray:
        """Features [T,D] as their file holds them."""

    @abstractmethod
    def describe(self, recordings: Recordings, classes: Sequence[str]) -> None:
        """Write what the reader needs beside the features."""


class ActionFormer(Layout):
    def features_file(self, video: str) -> Location:
        return self.root / f"{video}.npy"

    def arranged(self, features: np.ndarray) -> np.ndarray:
        return features

    def describe(self, recordings: Recordings, classes: Sequence[str]) -> None:
        """It puts vector k at (k * feat_stride + num_frames / 2) / fps, with one stride for all.

        So every video is given the rate at which that stride is a step, whatever its own rate.
        """
        stride = max(round(self.step * (self.fps or _USUAL_FPS)), 1)
        fps, file = round(stride / self.step, 9), self.root / "annotations.json"

        def entry(recording: Recording) -> dict[str, Any]:
            events, unlabelled = recording.annotation or Annotation(())
            if unlabelled:
                log.warning("ActionFormer takes %s's unlabelled time for background.", recording.id)
            segments = [
                (extent(start, end), label)
                for start, end, label in within(events, 0, recording.seconds)
            ]
            return {
                "subset": recording.subset,
                "duration": recording.seconds,
                "fps": fps,
                "frame": round(recording.seconds * fps),
                "annotations": [
                    {
                        "segment": [max(start, 0), min(end, recording.seconds)],
                        "label": classes[label],
                        "label_id": label,
                    }
                    for (start, end), label in segments
                ],
            }

        entries = ((each.id, entry(each)) for each in recordings())
        write_activitynet(file, {"version": "twostream"}, "database", entries)
        dataset = {
            "json_file": str(file),
            "feat_folder": str(self.root),
            "file_prefix": None,
            "file_ext": ".npy",
            "num_classes": len(classes),
            "input_dim": next((each.width for each in recordings()), 0),
            "feat_stride": stride,
            "num_frames": stride,
            "default_fps": fps,
            "downsample_rate": 1,
        }
        config = {"dataset_name": "thumos", "train_split": ["train"], "val_split": ["validation"]}
        text = yaml.safe_dump(config | {"dataset": dataset}, sort_keys=False)
        (self.root / "actionformer.yaml").write_bytes(text.encode())


class MsTcn(Layout):
    def usable_id(self, name: str) -> str:
        """It cuts a name at its first dot."""
        return re.sub(r"[.\s]", "_", name)

    def check_classes(self, classes: Sequence[str]) -> None:
        taken = {_BACKGROUND: _BACKGROUND, UNLABELLED: UNLABELLED}
        for name in classes:
            if (other := taken.setdefault(_one_word(name), name)) != name:
                raise InputError(f"MS-TCN cannot tell {name!r} from {other!r}; rename that class.")

    def features_file(self, video: str) -> Location:
        return self.root / "features" / f"{video}.npy"

    def arranged(self, features: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(features.T)

    def describe(self, recordings: Recordings, classes: Sequence[str]) -> None:
        words = list(map(_one_word, classes))
        mapping = {word: n for n, word in enumerate(dict.fromkeys([_BACKGROUND, *words]))}
        for recording in recordings():
            file = self.root / "groundTruth" / f"{recording.id}.txt"
            if recording.annotation is None:
                file.delete()  # An earlier export may have had labels for it.
                continue
            labels = self._labels(recording.annotation, recording.steps, words)
            _write_lines(file, labels)
            if UNLABELLED in labels:
                mapping.setdefault(UNLABELLED, _IGNORED_BY_MSTCN)
        _write_lines(self.root / "mapping.txt", (f"{n} {word}" for word, n in mapping.items()))
        for subset in ("train", "validation", "test", UNLABELLED):
            names = (f"{each.id}.txt" for each in recordings() if each.subset == subset)
            _write_lines(self.root / "splits" / f"{subset}.split1.bundle", names)

    def _labels(self, annotation: Annotation, count: int, words: Sequence[str]) -> list[str]:
        """One for each step. Where events overlap, the shortest shows, or it might be lost."""
        spans = [(each.start, each.end, UNLABELLED) for each in annotation.unlabelled]
        for start, end, label in sorted(annotation.events, key=lambda each: each.start - each.end):
            spans.append((*extent(start, end), words[label]))
        labels = [_BACKGROUND] * count
        for start, end, word in spans:
            steps = steps_between(start, end, self.step, count)
            labels[steps.start : steps.stop] = [word] * len(steps)
        return labels


LAYOUTS: dict[str, type[Layout]] = {"actionformer": ActionFormer, "mstcn": MsTcn}


def _one_word(name: str) -> str:
    return "_".join(name.split())


def _write_lines(file: Location, lines: Iterable[str]) -> None:
    with file.writing() as path, path.open("w", encoding="utf-8", newline="") as text:
        text.writelines(f"{line}\n" for line in lines)
