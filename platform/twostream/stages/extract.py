"""Videos to the store: frames, and a layer for each direction of flow that the model needs."""

import logging
import time
from dataclasses import dataclass, replace
from typing import Any

from twostream.datasets.catalog import Catalog, Video
from twostream.errors import InputError, JobError
from twostream.extraction.plan import failures_in_job, plan
from twostream.stages.corpus import Corpus
from twostream.stages.job import Job
from twostream.store.reader import Store
from twostream.store.upkeep import prepare_store

log = logging.getLogger(__name__)

_FRUITLESS_PASSES = 5  # a pass can lose all of its work to dying workers, but not again and again


@dataclass(frozen=True)
class Extracted:
    corpus: Corpus
    usable: Catalog  # the corpus's, without the videos that failed
    failed: dict[str, str]
    computed: int

    def summary(self) -> dict[str, Any]:
        videos = sum(map(len, self.usable.parts.values()))
        return {
            "videos": videos,
            "computed": self.computed,
            "reused": videos - self.computed,
            "failed": [{"video": video, "reason": why} for video, why in self.failed.items()],
            "store": str(self.corpus.store),
        }


def extract(job: Job, corpus: Corpus | None = None) -> Extracted:
    corpus = corpus or job.corpus
    catalog = corpus.catalog
    failed = dict.fromkeys(catalog.missing, "It is listed, but the file is not there.")
    _refuse_too_many(failed, corpus)
    has_videos = catalog.root != corpus.store

    with job.run.child("extract", "extract", str(corpus.store), job.recipe.flow.identity()) as run:
        store = prepare_store(corpus.store, corpus.config.frames, job.layers, has_videos)
        pieces = plan(store, catalog.videos, job.layers)
        wanted = {piece.video for piece in pieces}
        if pieces:
            job.connect()
            from twostream.stages.extract_workers import Extractor

            run.open()
            began, extractor = time.monotonic(), Extractor(job.recipe, corpus, len(wanted))
            fruitless = 0
            # The store is the only record of what is done, so plan again until nothing is left.
            while pieces:
                extractor.compute(pieces)
                store = Store(corpus.store)
                left, earlier = plan(store, catalog.videos, job.layers), pieces
                unfinished = {piece.video for piece in left}
                failed |= failures_in_job(store, unfinished, job.layers, extractor.planned_ns)
                pieces = [piece for piece in left if piece.video not in failed]
                if pieces == earlier and (fruitless := fruitless + 1) > _FRUITLESS_PASSES:
                    raise JobError(
                        f"The workers' shards are not at {corpus.store}; on a cluster, "
                        "`store` must be on s3:// or a shared disk."
                    )
            seconds = time.monotonic() - began
            for layer in job.layers:
                store.index(layer).update_summary()
            run.log_metrics({"frames_per_second": extractor.frames_done / seconds})

        set_aside = store.failures
        failed |= {
            video.id: set_aside[video.id] for video in catalog.videos if video.id in set_aside
        }
        result = Extracted(corpus, _without(catalog, failed), failed, len(wanted - failed.keys()))
        counts = result.summary()
        run.log_metrics({"videos": counts["videos"], "failed_videos": len(failed)})
        for video in sorted(wanted & failed.keys())[:20]:
            log.warning("Set aside %s: %s", video, failed[video])
        _refuse_too_many(failed, corpus)
    log.info("extract: %(computed)d videos computed, %(reused)d reused", counts)
    return result


def _without(catalog: Catalog, failed: dict[str, str]) -> Catalog:
    def kept(videos: tuple[Video, ...]) -> tuple[Video, ...]:
        return tuple(video for video in videos if video.id not in failed)

    train, validation, test = map(kept, catalog.parts.values())
    return replace(catalog, train=train, validation=validation, test=test)


def _refuse_too_many(failed: dict[str, str], corpus: Corpus) -> None:
    catalog, limit = corpus.catalog, corpus.config.max_bad_fraction
    listed = len(catalog.missing) + sum(map(len, catalog.parts.values()))
    if len(failed) > limit * listed:
        video, reason = next(iter(failed.items()))
        raise InputError(
            f"{len(failed)} of {listed} videos are unusable, which is more than "
            f"data.max_bad_fraction={limit} allows; the first is {video!r}: {reason}"
        )
