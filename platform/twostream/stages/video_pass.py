"""The pass over videos: a network's outputs for many samples, from all workers, into Parquet.

Rows are known by their sample's content. So a rerun, another split or a larger dataset computes
only the samples that no earlier pass with the same identity has seen.
"""

import logging
import math
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from twostream.datasets.sample import Sample
from twostream.job.job import Job, StepKind
from twostream.sampling.clip import Clip, ClipSource
from twostream.storage import Location

log = logging.getLogger(__name__)

PASS = StepKind("pass", "passes", "", version=1)
_FEWEST_BATCHES, _MOST_SAMPLES_A_BATCH = 32, 256
_REPORT_SECONDS = 5

Outputs = dict[str, np.ndarray]
T = TypeVar("T")

_on_this_worker: dict[str, tuple[object, Any]] = {}


class Work(Protocol):
    def load(self, device: torch.device) -> Callable[[Sample, Clip], Outputs]:
        """It is called once on each worker."""


def pass_over_videos(
    job: Job,
    title: str,
    work: Work,
    depends_on: Mapping[str, object],
    clips: ClipSource,
    samples: Sequence[Sample],
) -> Outputs:
    """Each output [N,...] for these samples. `depends_on` lists all else that decides them."""
    folder = job.step(PASS, depends_on).folder
    table = _Table(folder, samples)
    if missing := table.missing():
        log.info("%s: %d samples to compute", title, len(missing))
        job.connect()
        from twostream.cluster.batches import run_batches

        size = min(math.ceil(len(missing) / _FEWEST_BATCHES), _MOST_SAMPLES_A_BATCH)
        batches = [missing[start : start + size] for start in range(0, len(missing), size)]
        reported_at = time.monotonic()

        def report(done: int) -> None:
            nonlocal reported_at
            if time.monotonic() - reported_at > _REPORT_SECONDS:
                reported_at = time.monotonic()
                log.info("%s: %.0f%%", title, 100 * done / len(batches))

        worker = _Worker(folder, uuid.uuid4().hex, work, clips)
        run_batches(worker, batches, job.recipe.train.device, report)
        table.read_new_files()
    return table.outputs


@dataclass(frozen=True)
class _Worker:
    folder: Location
    call: str  # Workers outlive extractions, so each call opens the store afresh.
    work: Work
    clips: ClipSource

    def __call__(self, samples: Sequence[Sample], device: torch.device) -> None:
        compute = _kept("network", self.folder, lambda: self.work.load(device))
        clips = _kept("clips", self.call, lambda: self.clips)
        with torch.no_grad():
            rows = [compute(sample, clips.clip(sample)) for sample in samples]
        columns = {"key": pa.array([sample.key for sample in samples])}
        for name in rows[0]:
            stacked = np.stack([row[name] for row in rows])
            columns[name] = pa.FixedShapeTensorArray.from_numpy_ndarray(stacked)
        with (self.folder / f"{uuid.uuid4().hex}.parquet").writing() as path:
            pq.write_table(pa.table(columns), path, compression="none", use_dictionary=False)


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
        for name in sorted(names - self._files):
            with (self._folder / name).cached().local_copy() as path, pq.ParquetFile(path) as file:
                self._fill_from(file)
        self._files = names

    def _fill_from(self, file: pq.ParquetFile) -> None:
        keys = file.read(["key"])["key"].to_pylist()
        pairs = [(row, at) for at, key in enumerate(keys) for row in self._unfilled.pop(key, ())]
        if not pairs:
            return
        rows, places = np.array(pairs).T
        table = file.read().drop_columns("key")
        for name in table.column_names:
            values = table[name].combine_chunks().to_numpy_ndarray()
            if name not in self.outputs:
                self.outputs[name] = np.empty((len(self._samples), *values.shape[1:]), values.dtype)
            self.outputs[name][rows] = values[places]
