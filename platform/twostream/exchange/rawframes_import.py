"""An existing tree of frames and flow becomes a store, with no flow computed again."""

import logging
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np

from twostream.datasets.sample import VideoFile
from twostream.errors import InputError
from twostream.exchange.rawframes import to_pixels
from twostream.exchange.rawframes_tree import Folder, Series, digest, frame_count, scan
from twostream.extraction.plan import Piece, plan
from twostream.flow.config import FlowConfig
from twostream.storage import Location
from twostream.store import codec
from twostream.store.layers import FRAMES, Layer
from twostream.store.names import origin_of
from twostream.store.naming import record_names
from twostream.store.reader import Store
from twostream.store.shard import SEGMENT_FRAMES, Segment, write_shard
from twostream.store.upkeep import prepare_store
from twostream.store.video import StoredVideo
from twostream.video.config import FrameConfig
from twostream.video.errors import VideoError

log = logging.getLogger(__name__)

_VIDEOS_A_SHARD = 32
_SIZE_SAMPLE = 50
_PARALLEL_READS = 16


@dataclass(frozen=True)
class Importer:
    tree: Location
    flow: FlowConfig  # the method that stands for the tree's when a model predicts
    bound: float
    extension: str  # ids get it, so that lists of video files fit them

    def into(self, root: Location) -> dict[str, Any]:
        if root == self.tree:
            raise InputError("STORE must be another folder than TREE.")
        folders = scan(self.tree)
        has_flow = any("x" in folder.series for folder in folders.values())
        layer = Layer.of_flow(dict(self.flow.identity())) if has_flow else None
        layers = [FRAMES, layer] if layer else [FRAMES]
        store = prepare_store(root, FrameConfig(short_side=self._short_side(folders)), layers)
        self._record_bound(root, layer)

        files = self._files(store, folders)
        ids = [file.id for file in files]
        store = record_names(store, self.tree, files, ids, partial(self._begins_as, folders))
        pieces = {piece.content: piece for piece in plan(store, files, layers)}
        todo = sorted(pieces.values(), key=lambda piece: piece.video)
        shards = [todo[at : at + _VIDEOS_A_SHARD] for at in range(0, len(todo), _VIDEOS_A_SHARD)]
        cv2.setNumThreads(1)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for done, _ in enumerate(
                pool.map(partial(self._write, root, layers, folders), shards), 1
            ):
                log.info(
                    "import: %d of %d videos", min(done * _VIDEOS_A_SHARD, len(todo)), len(todo)
                )
        store = Store(root)
        failed = [{"video": video, "reason": why} for video, why in store.failures.items()]
        return {"store": str(root), "videos": len(store.ids), "failed": failed}

    def _files(self, store: Store, folders: dict[str, Folder]) -> list[VideoFile]:
        """Each folder as a video. Only new and changed ones are read for their content."""
        own = store.names.by_origin.get(origin_of(self.tree, store.root), {})
        known = {file.id: file for file in store.names.files() if own.get(file.id) == file.content}

        def file_of(name: str) -> VideoFile:
            video, folder = name + self.extension, folders[name]
            stamp = folder.size, folder.modified_ns
            if (file := known.get(video)) and (file.size, file.modified_ns) == stamp:
                return file
            return VideoFile(video, digest(self.tree / name, folder), *stamp)

        with ThreadPoolExecutor(_PARALLEL_READS) as pool:
            return list(pool.map(file_of, sorted(folders)))

    def _begins_as(self, folders: dict[str, Folder], file: VideoFile, stored: StoredVideo) -> bool:
        name = file.id.removesuffix(self.extension)
        with suppress(VideoError):
            return (
                self._image(name, folders[name].series["img"], 0)[0] == stored.blobs(FRAMES, [0])[0]
            )
        return False

    def _record_bound(self, root: Location, layer: Layer | None) -> None:
        if layer is None:
            return
        file = root / layer.name / "import.json"
        if not file.is_file():
            file.write_json({"bound": self.bound})
        elif (earlier := file.read_json()["bound"]) != self.bound:
            raise InputError(f"{root} was imported with --bound {earlier:g}; use a new store.")

    def _short_side(self, folders: dict[str, Folder]) -> int | None:
        """The size that the tree was resized to, if it looks resized."""
        names = sorted(name for name in folders if "img" in folders[name].series)
        sides = set()
        for name in names[:: max(len(names) // _SIZE_SAMPLE, 1)]:
            with suppress(VideoError):
                sides.add(min(self._image(name, folders[name].series["img"], 0)[1].shape))
        return sides.pop() if len(sides) == 1 else None

    def _write(
        self,
        root: Location,
        layers: Sequence[Layer],
        folders: dict[str, Folder],
        pieces: Sequence[Piece],
    ) -> None:
        with ExitStack() as stack:
            writers = [stack.enter_context(write_shard(root / layer.name)) for layer in layers]
            for piece in pieces:
                name = piece.video.removesuffix(self.extension)
                folder, whole = folders[name], Segment(piece.video, piece.content, time.time_ns())
                try:
                    for segment, *rows in self._segments(name, folder, whole, len(layers) > 1):
                        for writer, jpegs in zip(writers, rows, strict=False):
                            writer.add(segment, jpegs)
                except VideoError as error:
                    writers[0].add(whole._replace(error=str(error), modified_ns=piece.modified_ns))

    def _segments(
        self, name: str, folder: Folder, whole: Segment, with_flow: bool
    ) -> Iterator[tuple[Segment, list[bytes], list[bytes]]]:
        count, frames = frame_count(folder, with_flow), folder.series["img"]
        height, width = self._image(name, frames, 0)[1].shape
        for start in range(0, count, SEGMENT_FRAMES):
            stop = min(start + SEGMENT_FRAMES, count)
            jpegs = []
            for position in range(start, stop):
                jpeg, picture = self._image(name, frames, position)
                if picture.shape != (height, width):
                    raise VideoError(f"{frames.name(position)} is not the size of the first frame.")
                jpegs.append(jpeg)  # Encoding it again would only lose detail.
            pairs = range(start, min(stop, count - 1)) if with_flow else ()
            fields = [
                codec.encode_field(self._field(name, folder, at, width, height)) for at in pairs
            ]
            yield (
                whole._replace(start=start, last=stop == count, width=width, height=height),
                jpegs,
                fields,
            )

    def _field(
        self, name: str, folder: Folder, position: int, width: int, height: int
    ) -> np.ndarray:
        """In the frames' size and pixels, even if the tree's flow was computed at another."""
        components = []
        for axis, length, along in (("x", width, 1), ("y", height, 0)):
            pixels = to_pixels(self._image(name, folder.series[axis], position)[1], self.bound)
            components.append(cv2.resize(pixels, (width, height)) * (length / pixels.shape[along]))
        return np.dstack(components)

    def _image(self, name: str, series: Series, position: int) -> tuple[bytes, np.ndarray]:
        """The file, and its grey picture."""
        jpeg = (self.tree / name / series.name(position)).read_bytes()
        is_whole = jpeg.startswith(b"\xff\xd8") and b"\xff\xd9" in jpeg[-64:]
        picture = (
            cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_GRAYSCALE) if is_whole else None
        )
        if picture is None:
            raise VideoError(f"{series.name(position)} is not a whole JPEG file.")
        return jpeg[: jpeg.rindex(b"\xff\xd9") + 2], picture  # The store allows no padding.
