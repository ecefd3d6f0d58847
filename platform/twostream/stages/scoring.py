"""A saved model's scores for stored videos, computed across the cluster."""

import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy

from twostream.datasets.catalog import Video
from twostream.inference.config import EvaluateConfig
from twostream.inference.score_files import Scores
from twostream.stages.job import Job
from twostream.stages.parts import Part, complete, plan_parts
from twostream.storage import Location

if TYPE_CHECKING:
    import torch

VERSION = 1  # raise it when the same model would get other scores


def score_videos(
    job: Job, model: Location, videos: Sequence[Video], config: EvaluateConfig, folder: Location
) -> dict[str, Scores]:
    """By stream, and for each probe by PROBE-STREAM. What `folder` holds is not scored again."""
    parts = plan_parts(job, model, videos, folder, config)
    complete(job, parts, _score_part)
    read = [safetensors.numpy.load(part.file.read_bytes()) for part in parts]
    classes = job.corpus.catalog.classes
    return {
        name: Scores.of(videos, classes, np.concatenate([part[name] for part in read]))
        for name in sorted(read[0])
    }


def _score_part(part: Part, device: "torch.device") -> None:
    from twostream.inference.probes import score_probe
    from twostream.inference.scoring import score_clip
    from twostream.sampling.views import fixed_views

    config: EvaluateConfig = part.settings
    predictor, rows = part.predictor(device), []
    views = fixed_views(config, predictor.model.config.snippets_per_view)
    for video, clip in zip(part.videos, part.clips(), strict=True):
        row = score_clip(predictor.model, clip, views)
        for probe in config.probes:
            rng = np.random.default_rng(zlib.crc32(video.id.encode()))
            probed = score_probe(probe, predictor.model, clip, views, predictor.estimator, rng)
            row |= {f"{probe}-{name}": scores for name, scores in probed.items()}
        rows.append(row)
    stacked = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
    part.file.write_bytes(safetensors.numpy.save(stacked))
