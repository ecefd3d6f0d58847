"""Reading frames and flow from a store, at random."""

import math
import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from twostream.datasets.sample import VideoFile
from twostream.errors import InputError, did_you_mean
from twostream.storage import Location, locate
from twostream.store.index import LayerIndex
from twostream.store.layers import FRAMES, Direction, Layer
from twostream.store.names import Names
from twostream.store.video import StoredVideo
from twostream.video.config import FrameConfig

FORMAT = 2


def open_store(uri: str | os.PathLike[str] | Location) -> "Store":
    """The store in a folder or under an `s3://` prefix, as it is now."""
    return Store(locate(uri))


def is_store(root: Location) -> bool:
    return (root / "store.json").is_file()


class Store:
    """Frames and flow, by a video's content or by its id. A video of N frames has N-1 fields."""

    def __init__(self, root: Location, cache_shards: bool = False) -> None:
        """`cache_shards` keeps remote shards on the local disk, for reading them many times."""
        try:
            about = (root / "store.json").read_json()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            raise InputError(
                f"There is no store at {root}; `twostream extract` makes one."
            ) from None
        if about["format"] > FORMAT:
            raise InputError(
                f"The store at {root} has format {about['format']}, but this version of "
                f"twostream reads only up to format {FORMAT}; upgrade twostream."
            )
        self.root, self._cache_shards = root, cache_shards
        self.format: int = about["format"]
        self.frame_config = FrameConfig(**about["frames"])
        self._indexes: dict[str, LayerIndex] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.root, self._cache_shards)  # The index is not worth sending.

    @cached_property
    def flow_layers(self) -> list[Layer]:
        files = (self.root / name / "layer.json" for name in self.root.folders())
        layers = (Layer(**file.read_json()) for file in files if file.is_file())
        return [layer for layer in layers if layer.flow]

    @cached_property
    def names(self) -> Names:
        return Names(self.root / "names", self.index(FRAMES))

    @cached_property
    def ids(self) -> list[str]:
        """The videos whose frames are all here, sorted."""
        holds = self.index(FRAMES).holds
        return sorted(video for video, content in self.names.contents.items() if holds(content))

    @property
    def failures(self) -> dict[str, str]:
        """Why each unusable video was set aside."""
        reasons = ((video, self.failure(content)) for video, content in self.names.contents.items())
        return dict(sorted((video, reason) for video, reason in reasons if reason))

    def files(self) -> list[VideoFile]:
        """The files behind `ids` and `failures`, sorted, for when the store stands in for them."""
        frames, files = self.index(FRAMES), []
        for file in self.names.files():
            if frames.holds(file.content):
                files.append(file)
            elif failures := frames.failures(file.content):
                # With the time at which it failed, no plan tries the absent file again.
                files.append(file._replace(modified_ns=failures[-1].modified_ns or 0))
        return sorted(files)

    def video(self, content: str) -> StoredVideo:
        return self._video(content, content)

    def named(self, video: str) -> StoredVideo:
        if (content := self.names.contents.get(video)) is None:
            hint = did_you_mean(video, self.ids[:10_000])
            raise InputError(f"The store at {self.root} has no video {video!r}{hint}")
        return self._video(content, video)

    def _video(self, content: str, title: str) -> StoredVideo:
        if reason := self.failure(content):
            raise InputError(f"The video {title!r} was set aside: {reason}")
        return StoredVideo(content, title, self.index, self._cache_shards)

    def holds(self, layer: Layer, content: str) -> bool:
        """Whether the layer has the whole video."""
        return self.index(layer).holds(content)

    def failure(self, content: str) -> str | None:
        """Why the video was set aside, if it was."""
        failures = self.index(FRAMES).failures(content)
        return failures[-1].error if failures else None

    def fps_of(self, contents: Iterable[str]) -> list[float]:
        """The rate of each video's frames; 0 if it is imported or not here."""
        return [fps for _, fps in self.index(FRAMES).lengths(contents)]

    def seconds_of(self, contents: Iterable[str]) -> list[float]:
        """Each video's duration; infinite if its rate is unknown."""
        lengths = self.index(FRAMES).lengths(contents)
        return [frames / fps if fps else math.inf for frames, fps in lengths]

    def num_frames(self, video: str) -> int:
        return self.named(video).num_frames

    def fps(self, video: str) -> float:
        return self.named(video).fps

    def frames(self, video: str, indices: Iterable[int]) -> np.ndarray:
        """uint8 RGB [n,H,W,3]."""
        return self.named(video).frames(indices)

    def flow(
        self,
        video: str,
        indices: Iterable[int],
        method: str | None = None,
        direction: Direction = "forward",
    ) -> np.ndarray:
        """float32 [n,H,W,2], (x right, y down) in the frames' pixels.

        Field t leads from frame t to t+1; backward, from t+1 to t. With several flow layers,
        `method` says which: a flow method or a layer's name.
        """
        stored, layers = self.named(video), self._matching_layers(method, direction)
        held = (layer for layer in layers if self.holds(layer, stored.content))
        return stored.flow(next(held, layers[0]), indices)

    def flow_layer(self, method: str | None = None, direction: Direction = "forward") -> Layer:
        """Of layers that differ only in their step, the one of least step."""
        return self._matching_layers(method, direction)[0]

    def _matching_layers(self, method: str | None, direction: Direction) -> list[Layer]:
        matches = [
            layer
            for layer in self.flow_layers
            if layer.flow
            and layer.direction == direction
            and (method in (None, layer.flow["method"]) or method == layer.name)
        ]
        if not matches or any(layer.flow != matches[0].flow for layer in matches):
            names = ", ".join(layer.name for layer in self.flow_layers) or "none"
            raise InputError(
                f"{len(matches)} {direction} flow layers match method={method!r}; pass a method "
                f"or a layer name that picks one (the store has: {names})."
            )
        return sorted(matches, key=lambda layer: layer.step)

    def forget_names(self) -> None:
        """They are read again when next needed."""
        for cached in ("names", "ids"):
            vars(self).pop(cached, None)

    def require_frames(self, wanted: FrameConfig) -> None:
        for key, stored in self.frame_config:
            if getattr(wanted, key) != stored:
                raise InputError(
                    f"The store at {self.root} was made with data.{key}={stored}, "
                    f"not {getattr(wanted, key)}; use its setting, or another store."
                )

    def index(self, layer: Layer) -> LayerIndex:
        name = layer.name
        if name not in self._indexes:
            self._indexes[name] = LayerIndex(self.root / name)
        return self._indexes[name]
