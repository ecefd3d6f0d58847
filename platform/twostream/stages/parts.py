"""A pass over many videos, cut into parts that each leave a file, so that it can be resumed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from twostream.datasets.catalog import Video
from twostream.stages.job import Job
from twostream.storage import Location
from twostream.store.layers import Layer, Source
from twostream.store.reader import Store

if TYPE_CHECKING:
    import torch

    from twostream.inference.predictor import Predictor
    from twostream.sampling.clip import Clip

_FEWEST_PARTS, _MOST_VIDEOS = 8, 256


@dataclass(frozen=True)
class Part:
    file: Location
    videos: Sequence[Video]
    model: Location
    store: Location
    layers: Mapping[Source, Layer]
    settings: Any

    def predictor(self, device: "torch.device") -> "Predictor":
        return _predictor(self.model, device.type)

    def clips(self) -> Iterator["Clip"]:
        from twostream.sampling.clip import Clip

        store = _store(self.store, self.file.parent)
        return (Clip.stored(store, self.layers, video.id) for video in self.videos)


def plan_parts(
    job: Job, model: Location, videos: Sequence[Video], folder: Location, settings: Any
) -> list[Part]:
    """Their size depends only on the number of videos, so a rerun on any cluster finds the same."""
    size = min(max(len(videos) // _FEWEST_PARTS, 1), _MOST_VIDEOS)
    return [
        Part(
            folder / f"part-{start:08d}.safetensors",
            videos[start : start + size],
            model,
            job.corpus.store,
            job.flow_layers,
            settings,
        )
        for start in range(0, len(videos), size)
    ]


def complete(job: Job, parts: Sequence[Part], work: Callable[[Part, "torch.device"], None]) -> None:
    if missing := [part for part in parts if not part.file.is_file()]:
        job.connect()
        from twostream.stages.ray_data import run_parts

        run_parts(work, missing, job.recipe.train.device)


@lru_cache(maxsize=1)
def _predictor(model: Location, device: str) -> "Predictor":
    from twostream.inference.predictor import Predictor

    return Predictor(model, device)


@lru_cache(maxsize=1)
def _store(root: Location, for_pass: Location) -> Store:
    """Opened anew for each pass, since a worker outlives extractions."""
    return Store(root)
