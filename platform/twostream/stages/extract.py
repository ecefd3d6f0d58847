"""Videos to the store: frames, and a layer for each direction of flow that the model needs."""

import logging
import time
from dataclasses import dataclass, replace
from typing import Any, Self

from twostream.config import fingerprint
from twostream.datasets.catalog import Catalog, refuse_too_many_bad
from twostream.datasets.sample import Sample
from twostream.errors import InputError, JobError
from twostream.extraction.plan import Piece, failures_in_job, plan
from twostream.job.dataset import Dataset
from twostream.job.job import Job
from twostream.sampling.clip import ClipSource
from twostream.sampling.timing import usual_rate
from twostream.store.naming import record_names
from twostream.store.reader import Store
from twostream.store.span import ROUNDING_SECONDS
from twostream.store.upkeep import prepare_store
from twostream.tracking.runs import Run

log = logging.getLogger(__name__)

_FRUITLESS_ROUNDS = 5  # A round can lose all of its work to dying workers, but not again and again.


@dataclass(frozen=True)
class Extracted:
    dataset: Dataset
    usable: Catalog  # the dataset's, without the samples that failed
    failed: dict[str, str]  # the reason, by the id of a video or a span
    computed: int
    fps: float | None  # the rate at which a model takes these videos

    @property
    def clips(self) -> ClipSource:
        return ClipSource(self.dataset.store, self.dataset.flow_layers, self.fps)

    @property
    def failures(self) -> list[dict[str, str]]:
        return [{"video": video, "reason": why} for video, why in self.failed.items()]

    def without_validation(self) -> Self:
        """The same, with the validation samples among the training ones."""
        train = tuple(
            sorted(self.usable.train + self.usable.validation, key=lambda s: (s.video, s.start))
        )
        return replace(self, usable=replace(self.usable, train=train, validation=()))

    def summary(self) -> dict[str, Any]:
        videos = len({sample.video for sample in self.usable.samples})
        counts = {"videos": videos, "computed": self.computed, "reused": videos - self.computed}
        return counts | {"failed": self.failures, "store": str(self.dataset.store)}


def extract(job: Job, dataset: Dataset | None = None) -> Extracted:
    dataset = dataset or job.dataset
    catalog, config = dataset.catalog, dataset.config
    for note in catalog.notes:
        log.warning("%s", note)
    failed = catalog.bad_files
    refuse_too_many_bad(catalog, failed, config)
    has_videos = catalog.root != dataset.store

    # The store says what is done, so this is no `job.step`.
    key = fingerprint(
        config.frames.changed(), [layer.name for layer in dataset.layers], len(catalog.files)
    )
    with job.run.child("extract", "extract", key, job.recipe.flow.identity()) as run:
        store = prepare_store(dataset.store, config.frames, dataset.layers, has_videos)
        if has_videos:
            store = record_names(store, catalog.root, catalog.files, catalog.present)
        pieces = plan(store, catalog.files, dataset.layers)
        wanted, given_up = {piece.content for piece in pieces}, dict[str, str]()
        if pieces and not has_videos:
            raise InputError(
                f"The store lacks {pieces[0].layers[0].name} for {pieces[0].video!r}, "
                "and only the video can give it."
            )
        if pieces:
            store, given_up = _compute(job, dataset, pieces, run)
        for file in catalog.files:
            if reason := given_up.get(file.content) or store.failure(file.content):
                failed[file.id] = reason
        failed |= _spans_past_the_end(store, catalog, failed)
        usable = _without(catalog, failed)
        computed = {f.id for f in catalog.files if f.content in wanted}
        for video in sorted(computed & failed.keys())[:20]:
            log.warning("Set aside %s: %s", video, failed[video])
        refuse_too_many_bad(catalog, failed, config)
        trained_on = {sample.content for sample in usable.train + usable.validation}
        fps = config.fps or usual_rate(store.fps_of(trained_on))
        result = Extracted(dataset, usable, failed, len(computed - failed.keys()), fps)
        counts = result.summary()
        run.log_metrics({"videos": counts["videos"], "failed_videos": len(failed)})
    log.info("extract: %(computed)d videos computed, %(reused)d reused", counts)
    return result


def with_extra_data(job: Job, data: Extracted, stream: str) -> list[Extracted]:
    """The recipe's own dataset, and then the stream's others, all taken at the model's rate."""
    return [
        data,
        *(replace(extract(job, each), fps=data.fps) for each in job.extra_datasets[stream]),
    ]


def _compute(
    job: Job, dataset: Dataset, pieces: list[Piece], run: Run
) -> tuple[Store, dict[str, str]]:
    """Returns the filled store, and by content why this job gave up on some videos."""
    log.info("extract: %d videos to compute", len({piece.content for piece in pieces}))
    job.expect_work()
    from twostream.cluster.extraction import Extractor
    from twostream.extraction.worker import Extraction

    job.connect()
    run.open()
    recipe, files, layers = job.recipe, dataset.catalog.files, dataset.layers
    began_ns = time.time_ns()
    extraction = Extraction(
        dataset.catalog.root,
        dataset.store,
        dataset.config.frames,
        recipe.extract.stall_seconds,
        began_ns,
    )
    flow = recipe.flow if dataset.flow_layers else None
    extractor = Extractor(extraction, flow, recipe.extract.cpus_per_gpu)
    given_up: dict[str, str] = {}
    fruitless = 0
    while pieces:  # The store is the only record of what is done, so plan until nothing is left.
        extractor.compute(pieces)
        store = Store(dataset.store)
        left, earlier = plan(store, files, layers), pieces
        given_up |= failures_in_job(store, {piece.content for piece in left}, layers, began_ns)
        pieces = [piece for piece in left if piece.content not in given_up]
        if pieces == earlier and (fruitless := fruitless + 1) > _FRUITLESS_ROUNDS:
            raise JobError(
                f"The workers' shards are not at {dataset.store}; on a cluster, "
                "`store` must be on s3:// or a shared disk."
            )
    run.log_metrics(
        {"frames_per_second": extractor.frames_done * 1e9 / (time.time_ns() - began_ns)}
    )
    for layer in layers:
        store.index(layer).update_summary()
    return store, given_up


def _spans_past_the_end(store: Store, catalog: Catalog, failed: dict[str, str]) -> dict[str, str]:
    spans = [s for s in catalog.samples if s.start and s.video not in failed]
    reasons = {}
    for span, seconds in zip(spans, store.seconds_of([s.content for s in spans]), strict=True):
        # The index only estimates the length of a video whose rate varies.
        if span.start > seconds / 2:
            times = store.video(span.content).times
            if times is not None and span.start > times[-1] + ROUNDING_SECONDS:
                reasons[span.id] = f"It starts after the video's last frame, at {times[-1]:.2f} s."
    return reasons


def _without(catalog: Catalog, failed: dict[str, str]) -> Catalog:
    def kept(samples: tuple[Sample, ...]) -> tuple[Sample, ...]:
        return tuple(s for s in samples if s.video not in failed and s.id not in failed)

    train, validation, test = map(kept, catalog.subsets.values())
    return replace(catalog, train=train, validation=validation, test=test) if failed else catalog
