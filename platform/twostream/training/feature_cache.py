"""The streams' features for a few views of each video, on which fusions are tried in seconds."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import safetensors.torch
import torch
from torch import Tensor

from twostream.models.features import Features
from twostream.models.fusions.features import Widths
from twostream.models.tensor_files import write_weights
from twostream.storage import Location

_STREAMS = ("rgb", "flow")


def write_part(
    file: Location, videos: Sequence[Mapping[str, Features]], labels: Sequence[int]
) -> None:
    tensors = {"labels": torch.tensor(labels)}
    for stream in _STREAMS:
        logits, pooled, tokens = zip(*(video[stream] for video in videos), strict=True)
        tensors[f"{stream}.logits"] = torch.cat(logits).float()
        tensors[f"{stream}.pooled"] = torch.cat(pooled).float()
        tensors[f"{stream}.tokens"] = torch.cat(tokens).bfloat16()  # nearly all of the bytes
    write_weights(file, tensors)


class FeatureCache:
    """The parts are mapped, not loaded, so the cache may be larger than memory."""

    def __init__(self, files: Sequence[Location]) -> None:
        self._parts = []
        for file in files:
            with file.cached().local_copy() as path:
                self._parts.append(safetensors.torch.load_file(path))
        self._places = [(part, row) for part in self._parts for row in range(len(part["labels"]))]
        self.labels = torch.cat([part["labels"] for part in self._parts])
        _, self.views, self.classes = self._parts[0]["rgb.logits"].shape

    def __len__(self) -> int:
        return len(self._places)

    def widths(self, stream: str) -> Widths:
        first = self._parts[0]
        return Widths(first[f"{stream}.pooled"].shape[-1], first[f"{stream}.tokens"].shape[-1])

    def logits(self, stream: str) -> Tensor:
        """[N,views,classes]"""
        return torch.cat([part[f"{stream}.logits"] for part in self._parts])

    def pick(self, videos: Sequence[int], views: Sequence[int], tokens: bool) -> list[Features]:
        """RGB's and flow's features, for one view of each of these videos."""
        places = [(*self._places[video], view) for video, view in zip(videos, views, strict=True)]

        def gather(key: str) -> Tensor:
            return torch.stack([part[key][row, view] for part, row, view in places])[:, None]

        return [_features(gather, stream, tokens) for stream in _STREAMS]

    def in_order(self, tokens: bool) -> Iterator[list[Features]]:
        """The same for all views of all videos, a part at a time."""
        for part in self._parts:
            yield [_features(part.__getitem__, stream, tokens) for stream in _STREAMS]


def _features(get: Callable[[str], Tensor], stream: str, with_tokens: bool) -> Features:
    pooled = get(f"{stream}.pooled")
    tokens = get(f"{stream}.tokens").float() if with_tokens else pooled[..., :0]
    return Features(get(f"{stream}.logits"), pooled, tokens)
