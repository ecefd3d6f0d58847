"""The pass over videos: a network's outputs for many samples, from all workers, into Parquet.

Rows are known by their sample's content. So a rerun, another split or a larger dataset computes
only the samples that no earlier pass with the same identity has seen.
"""

import logging
import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, starmap
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from twostream.datasets.sample import Sample
from twostream.job.job import Job, StepKind
from twostream.progress import track
from twostream.sampling.clip import Clip, ClipSource, Rows
from twostream.sampling.read_ahead import Wanted, ahead, read_ahead
from twostream.sampling.timing import Timing
from twostream.storage import Location
from twostream.storage.local import LocalLocation
from twostream.store.layers import FRAMES

log = logging.getLogger(__name__)

PASS = StepKind("pass", "passes", "", version=1)
_USUAL_BATCHES, _MOST_SAMPLES_A_BATCH = 32, 256
# A batch begins and ends with a wait for storage, so light samples go in larger ones.
_FEWEST_PIXELS_A_BATCH, _OVERHEAD_IN_PIXELS = 2**25, 2**13
_LARGER_ON_S3 = 4  # There those waits take a tenth of a second.
_BYTES_A_FILE, _FILES_AT_ONCE = 32 * 2**20, 8

Outputs = dict[str, np.ndarray]
T = TypeVar("T")

_on_this_worker: dict[str, tuple[object, Any]] = {}


class Streamed(NamedTuple):
    """Work that says what it will read, so that this is fetched ahead."""

    rows: Callable[[Sample, Timing], Rows]
    outputs: Callable[[Iterable[tuple[Sample, Clip]]], Iterable[Outputs]]  # in the same order

    @classmethod
    def one_by_one(
        cls, rows: Callable[[Sample, Timing], Rows], compute: Callable[[Sample, Clip], Outputs]
    ) -> "Streamed":
        return cls(rows, partial(starmap, compute))


class Work(Protocol):
    def load(self, device: torch.device) -> Streamed:
        """It is called once on each worker."""


def pass_over_videos(
    job: Job,
    title: str,
    work: Work,
    depends_on: Mapping[str, object],
    clips: ClipSource,
    samples: Sequence[Sample],
    pixels: int = _FEWEST_PIXELS_A_BATCH,
) -> Outputs:
    """Each output [N,...] for these samples. `depends_on` lists all else that decides them.

    `pixels` is how many the network sees of each sample, as a guess at the work.
    """
    folder = job.step(PASS, depends_on).folder
    table = _Table(folder, samples)
    if missing := table.missing():
        log.info("%s: %d to compute", title, len(missing))
        job.connect()
        from twostream.cluster import session
        from twostream.cluster.batches import run_batches

        # Neighbours in the store share commit records and requests.
        position = clips.store.index(FRAMES).position
        missing.sort(key=lambda sample: position(sample.content))
        if not isinstance(clips.root, LocalLocation):
            pixels //= _LARGER_ON_S3
        batches = divide(missing, pixels, workers=max(1, int(session.total("CPU"))))
        worker = _Worker(folder, uuid.uuid4().hex, work, replace(clips))  # It has no open store.
        with track(title, len(batches)) as update:
            run_batches(worker, batches, job.recipe.train.device, update)
        table.read_new_files()
    return table.outputs


def divide(samples: Sequence[T], pixels: int, workers: int) -> list[Sequence[T]]:
    """Batches of equal size, and equally many for each worker."""
    fewest = math.ceil(_FEWEST_PIXELS_A_BATCH / (pixels + _OVERHEAD_IN_PIXELS))
    size = max(min(len(samples) / _USUAL_BATCHES, _MOST_SAMPLES_A_BATCH), fewest)
    count = min(math.ceil(len(samples) / size / workers) * workers, len(samples))
    bounds = (len(samples) * number // count for number in range(count + 1))
    return [samples[start:stop] for start, stop in pairwise(bounds)]


@dataclass(frozen=True)
class _Worker:
    folder: Location
    call: str  # Workers outlive extractions, so each call opens the store afresh.
    work: Work
    clips: ClipSource

    def __call__(self, samples: Sequence[Sample], device: torch.device) -> None:
        loaded = _kept("network", self.folder, lambda: self.work.load(device))
        clips = _kept("clips", self.call, lambda: self.clips)
        stream = read_ahead(samples, lambda each: Wanted(clips, each, partial(loaded.rows, each)))
        with closing(stream), torch.no_grad(), ThreadPoolExecutor(1) as writer:
            files = _in_files(zip(samples, loaded.outputs(stream), strict=True))
            for written in ahead((writer.submit(self._write, rows) for rows in files), 1):
                written.result()

    def _write(self, rows: Sequence[tuple[Sample, Outputs]]) -> None:
        columns = {"key": pa.array([sample.key for sample, _ in rows])}
        for name in rows[0][1]:
            stacked = np.stack([outputs[name] for _, outputs in rows])
            columns[name] = pa.FixedShapeTensorArray.from_numpy_ndarray(stacked)
        with (self.folder / f"{uuid.uuid4().hex}.parquet").writing() as path:
            pq.write_table(pa.table(columns), path, compression="none", use_dictionary=False)


def _in_files(rows: Iterable[tuple[Sample, Outputs]]) -> Iterator[list[tuple[Sample, Outputs]]]:
    """So that a worker never holds all of a batch's outputs."""
    file, size = [], 0
    for sample, outputs in rows:
        file.append((sample, outputs))
        if (size := size + sum(each.nbytes for each in outputs.values())) >= _BYTES_A_FILE:
            yield file
            file, size = [], 0
    if file:
        yield file


def _kept(kind: str, key: object, make: Callable[[], T]) -> T:
    """A worker keeps one thing of each kind from one batch to the next."""
    if _on_this_worker.get(kind, (None,))[0] != key:
        _on_this_worker.pop(kind, None)  # Two large networks may not fit at once.
        _on_this_worker[kind] = key, make()
    return _on_this_worker[kind][1]


class _Table:
    """The samples' rows, gathered from the files of one pass."""

    def __init__(self, folder: Location, samples: Sequence[Sample]) -> None:
        self._folder, self._samples, self._files = folder, samples, set[str]()
        self._unfilled: dict[str, list[int]] = {}
        for row, sample in enumerate(samples):
            self._unfilled.setdefault(sample.key, []).append(row)
        self.outputs: Outputs = {}
        self.read_new_files()

    def missing(self) -> list[Sample]:
        return [self._samples[rows[0]] for rows in self._unfilled.values()]

    def read_new_files(self) -> None:
        names = {entry.path for entry in self._folder.walk() if entry.path.endswith(".parquet")}
        with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
            reads = (pool.submit(self._read, name) for name in sorted(names - self._files))
            for read in ahead(reads, _FILES_AT_ONCE):
                if table := read.result():
                    self._fill_from(table)
        self._files = names

    def _read(self, name: str) -> pa.Table | None:
        with (self._folder / name).cached().local_copy() as path, pq.ParquetFile(path) as file:
            keys = file.read(["key"])["key"].to_pylist()
            return file.read() if any(key in self._unfilled for key in keys) else None

    def _fill_from(self, table: pa.Table) -> None:
        keys, table = table["key"].to_pylist(), table.drop_columns("key")
        pairs = [(row, at) for at, key in enumerate(keys) for row in self._unfilled.pop(key, ())]
        if not pairs:
            return
        rows, places = np.array(pairs).T
        for name in table.column_names:
            values = table[name].combine_chunks().to_numpy_ndarray()
            if name not in self.outputs:
                self.outputs[name] = np.empty((len(self._samples), *values.shape[1:]), values.dtype)
            self.outputs[name][rows] = values[places]
