"""A saved model's scores for stored samples."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from twostream.datasets.sample import Sample
from twostream.inference.config import EvaluateConfig
from twostream.inference.predictor import Predictor
from twostream.inference.probes import encode_probe
from twostream.inference.score_files import Scores, whole_of
from twostream.inference.scoring import encode_clip, score_encoded
from twostream.job.job import Job
from twostream.models.card import WEIGHTS_FILE, read_card
from twostream.models.fusions.base import build_fusion
from twostream.models.saved import read_familiar
from twostream.models.tensor_files import read_weights, under
from twostream.models.two_stream import decide
from twostream.sampling.clip import Clip, rows_needed
from twostream.sampling.views import fixed_views
from twostream.stages.train.features import model_features
from twostream.stages.train.plan import feature_views
from twostream.stages.train.tasks import Model, Trained
from twostream.stages.video_pass import Outputs, Streamed, pass_over_videos
from twostream.storage import Location
from twostream.training.hardware import seeded

_NOVELTY = "novelty"  # an output beside the streams' scores, [N,1]


def score_samples(job: Job, model: Model, samples: Sequence[Sample]) -> dict[str, Scores]:
    """By stream, and for each probe by PROBE-STREAM. The whole model's have the novelty."""
    outputs = model_outputs(job, model, samples)
    novelty, usable = outputs.pop(_NOVELTY, None), model.data.usable
    scores = {name: Scores.of(samples, usable, outputs[name]) for name in sorted(outputs)}
    if novelty is not None:
        scores[whole_of(scores)] = replace(scores[whole_of(scores)], novelty=novelty[:, 0])
    return scores


def model_outputs(job: Job, model: Model, samples: Sequence[Sample]) -> Outputs:
    """The same as bare arrays, which suit a model of other classes than the dataset's too."""
    config, trained = job.recipe.evaluate, model.trained
    if (
        trained
        and any(task.is_frozen for task in trained.tasks.values())
        and feature_views(job.recipe) == config.views
        and not (config.probes or "fused" in trained.tasks)
    ):
        return _from_cached_features(job, model.folder, trained, samples)
    depends_on = {"model": model.identity, "views": config.views.changed(), "probes": config.probes}
    work = _Score(model.folder, config)
    return pass_over_videos(job, "scores", work, depends_on, model.data.clips, samples)


@torch.no_grad()
def _from_cached_features(
    job: Job, folder: Location, trained: Trained, samples: Sequence[Sample]
) -> Outputs:
    features, card, fusion = model_features(job, trained, samples), read_card(folder), None
    if card.model.flow:
        rgb, flow = (stream.widths for stream in features.streams.values())
        with seeded(0):
            fusion = build_fusion(card.model, rgb, flow, len(card.classes)).eval()
        fusion.load_state_dict(under("fusion.", read_weights(folder / WEIGHTS_FILE)))
    familiar = read_familiar(folder, card, sum(s.widths.pooled for s in features.streams.values()))
    decided = [
        decide(card.model, batch, fusion)
        | ({_NOVELTY: familiar.novelty(batch)[:, None]} if familiar else {})
        for batch in features.in_order(bool(fusion and fusion.needs_tokens))
    ]
    return {name: torch.cat([each[name] for each in decided]).numpy() for name in decided[0]}


@dataclass(frozen=True)
class _Score:
    folder: Location
    config: EvaluateConfig

    def load(self, device: torch.device) -> Streamed:
        predictor = Predictor(self.folder, device.type, trust_code=True)  # The job has checked.
        model = predictor.model
        views = fixed_views(self.config, model.config.snippets_per_view)

        def score(sample: Sample, clip: Clip) -> Outputs:
            encoded = encode_clip(model, clip, views)
            outputs = score_encoded(model, encoded)
            if predictor.familiar:
                outputs[_NOVELTY] = predictor.familiar.novelty(encoded).numpy()
            for probe in self.config.probes:
                rng = np.random.default_rng(zlib.crc32(sample.key.encode()))
                encoded = encode_probe(probe, model, clip, views, predictor.estimator, rng)
                outputs |= {f"{probe}-{k}": v for k, v in score_encoded(model, encoded).items()}
            return outputs

        snippets = model.config.inputs.values()
        return Streamed.one_by_one(lambda _, timing: rows_needed(snippets, views, timing), score)
