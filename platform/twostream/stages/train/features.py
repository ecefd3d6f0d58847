"""The streams' features, from the pass over videos. A frozen backbone sees each sample once."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import starmap

import numpy as np
import torch

from twostream.datasets.sample import Sample
from twostream.inference.embedding import embed_clips
from twostream.job.job import Job
from twostream.models.card import Precision
from twostream.models.features import Features
from twostream.models.heads import build_head
from twostream.models.stream import Encoder
from twostream.models.stream_config import StreamConfig
from twostream.models.tensor_files import merge_weights, read_weights, under, write_weights
from twostream.sampling.clip import Clip, Rows, rows_needed
from twostream.sampling.config import AugmentConfig, ViewsConfig
from twostream.sampling.dense import CHUNK_STEPS, Dense, padded
from twostream.sampling.timing import Timing
from twostream.sampling.views import View, fixed_views, random_views
from twostream.stages.train.plan import feature_views
from twostream.stages.train.tasks import Trained, dense_sampling, features_identity
from twostream.stages.video_pass import Outputs, Streamed, pass_over_videos
from twostream.training import hardware
from twostream.training.cached import CachedFeatures
from twostream.training.fit_head import HeadFitter
from twostream.training.task import Task, WeightFiles


@dataclass(frozen=True)
class _Encode:
    name: str
    config: StreamConfig
    weights: WeightFiles
    precision: Precision
    views: ViewsConfig
    with_tokens: bool
    augment: AugmentConfig | None  # If set, the views are random ones, as in training.
    seed: int
    dense: Dense | None  # If set, a sample is a chunk of a recording, with a view at each step.

    @property
    def pixels(self) -> int:
        """Of each sample."""
        snippet = self.config.input
        return (CHUNK_STEPS if self.dense else self.views.count) * snippet.length * snippet.size**2

    def load(self, device: torch.device) -> Streamed:
        encoder = Encoder(self.name, self.config, initialise=False)
        weights = under(f"{self.name}.", merge_weights(self.weights))
        encoder.load_state_dict({name: weights[name] for name in encoder.state_dict()})
        hardware.to_device(encoder.eval(), device)
        encoder.infer_in(hardware.compute_dtype(self.precision, device))
        return Streamed(self._rows, partial(self._outputs, encoder))

    def _rows(self, sample: Sample, timing: Timing) -> Rows:
        timing, views = self._looks(sample, timing)
        return rows_needed([self.config.input], views, timing)

    def _outputs(self, encoder: Encoder, clips: Iterable[tuple[Sample, Clip]]) -> Iterator[Outputs]:
        def with_views(sample: Sample, clip: Clip) -> tuple[Clip, list[View]]:
            timing, views = self._looks(sample, clip.timing)
            return clip.with_timing(timing), views

        shown, count = starmap(with_views, clips), None if self.dense else self.views.count
        for pooled, tokens in embed_clips(encoder, shown, count, self.with_tokens):
            outputs = {"pooled": padded(pooled.numpy()) if self.dense else pooled.numpy()}
            if self.with_tokens and not self.dense:
                outputs["tokens"] = tokens.clamp(-6e4, 6e4).half().numpy()
            yield outputs

    def _looks(self, sample: Sample, timing: Timing) -> tuple[Timing, list[View]]:
        if self.dense:
            return self.dense.views(timing, self.dense.steps_of(sample), [self.config.input])
        if not self.augment:
            return timing, self._fixed_views
        rng = np.random.default_rng([self.seed, zlib.crc32(sample.key.encode())])
        return timing, [random_views(rng, self.augment, segments=1)[0] for _ in self._fixed_views]

    @cached_property
    def _fixed_views(self) -> list[View]:
        return fixed_views(self.views)


def model_features(
    job: Job, trained: Trained, samples: Sequence[Sample], augmented: bool = False
) -> CachedFeatures:
    """Every stream's features, with the logits of its trained head."""
    classes, streams = len(trained.data.usable.classes), {}
    for name, config in job.recipe.model.streams.items():
        task = trained.tasks[name]
        _, pooled, tokens = features = stream_features(job, trained, task, samples, augmented)
        with hardware.seeded(0), torch.no_grad():
            head = build_head(config, features.widths, classes)
            head.load_state_dict(under("head.", read_weights(task.weights)))
            batches = zip(pooled.split(256), tokens.split(256), strict=True)
            logits = torch.cat([head(p, t.float()) for p, t in batches])
        streams[name] = features._replace(logits=logits)
    return CachedFeatures.of(streams, samples, classes)


def stream_features(
    job: Job, trained: Trained, task: Task, samples: Sequence[Sample], augmented: bool = False
) -> Features:
    """One stream's features, with no logits."""
    recipe, plan, name = job.recipe, trained.plan, task.name
    config, views = recipe.model.streams[name], feature_views(recipe)
    with_tokens = config.head == "attentive" or bool(plan.token_fusions)
    augment = recipe.train.augment if augmented and not task.is_frozen else None
    depends_on = features_identity(job, trained, task) | {
        "tokens": config.tokens if with_tokens else None,
        "augment": augment and (augment.changed(), recipe.seed),
    }
    weights = task.initial_weights if task.is_frozen else task.finished_weights
    dense = dense_sampling(job, trained.data) if recipe.data.events else None
    precision = recipe.train.precision
    work = _Encode(
        name, config, weights, precision, views, with_tokens, augment, recipe.seed, dense
    )
    clips = trained.data.clips.only_for([config.input])
    title = f"{name} features"
    outputs = pass_over_videos(job, title, work, depends_on, clips, samples, work.pixels)
    pooled = torch.from_numpy(outputs["pooled"])
    tokens = torch.from_numpy(outputs["tokens"]) if with_tokens else pooled[..., :0, None]
    return Features(pooled[..., :0], pooled, tokens)


def head_fitter(job: Job, trained: Trained, task: Task) -> tuple[HeadFitter, CachedFeatures]:
    """A fitter on the task's training samples, and the features of its validation samples."""
    samples = [example.sample for example in (*task.train, *task.validation)]
    streams = {task.name: stream_features(job, trained, task, samples)}
    features, count = CachedFeatures.of(streams, samples, task.datasets[0].classes), len(task.train)
    return HeadFitter(task, features.only(slice(count))), features.only(slice(count, None))


def fit_frozen_head(job: Job, trained: Trained, task: Task) -> None:
    fitter, validation = head_fitter(job, trained, task)
    head = fitter.fit()
    task.history_file.write_json([fitter.metrics(head, validation)])
    write_weights(task.weights, head.state_dict(prefix="head."))
