"""Caching the streams' features, once for all the trials of a sweep."""

import logging
import zlib
from typing import TYPE_CHECKING, NamedTuple

from twostream.config import fingerprint
from twostream.sampling.config import AugmentConfig, ViewsConfig
from twostream.stages.job import Job
from twostream.stages.parts import Part, complete, plan_parts
from twostream.stages.train import Trained
from twostream.storage import Location
from twostream.training.config import Precision

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

_VERSION = 1  # raise it when the same streams would give other features


class Caching(NamedTuple):
    views: ViewsConfig
    augment: AugmentConfig | None  # training videos are seen as in training
    tokens: bool
    precision: Precision
    seed: int


class CacheFiles(NamedTuple):
    train: list[Location]
    validation: list[Location]


def cached_views(job: Job) -> ViewsConfig:
    return ViewsConfig(positions=job.recipe.sweep.views, scale=job.recipe.evaluate.scale)


def cache_features(job: Job, trained: Trained, *, heads: bool, tokens: bool) -> CacheFiles:
    """Training videos are cached only if `heads` will be trained on them."""
    recipe, usable = job.recipe, trained.data.usable
    fixed = Caching(cached_views(job), None, tokens, recipe.train.precision, recipe.seed)
    random = fixed._replace(augment=recipe.train.augment)
    train, validation = (
        plan_parts(
            job,
            trained.model,
            videos,
            job.output / "features" / fingerprint(_VERSION, trained.key, how),
            how,
        )
        for videos, how in ((usable.train if heads else (), random), (usable.validation, fixed))
    )
    log.info("sweep: caching features")
    complete(job, [*train, *validation], _cache_part)
    return CacheFiles([part.file for part in train], [part.file for part in validation])


def _cache_part(part: Part, device: "torch.device") -> None:
    import numpy as np
    import torch

    from twostream.inference.scoring import input_chunks, join_views
    from twostream.sampling.views import fixed_views, random_views
    from twostream.training import hardware
    from twostream.training.feature_cache import write_part

    how: Caching = part.settings
    model, encoded = part.predictor(device).model, []
    for video, clip in zip(part.videos, part.clips(), strict=True):
        views = fixed_views(how.views)
        if how.augment:
            rng = np.random.default_rng([how.seed, zlib.crc32(video.id.encode())])
            views = [random_views(rng, how.augment, segments=1)[0] for _ in views]
        with (
            torch.no_grad(),
            hardware.autocast(hardware.compute_dtype(how.precision, device), device),
        ):
            chunks = [
                {name: model.stream(name).encode(inputs, how.tokens) for name in inputs}
                for inputs in input_chunks(model.config, clip, views, device)
            ]
        encoded.append(join_views(chunks))
    write_part(part.file, encoded, [video.label for video in part.videos])
