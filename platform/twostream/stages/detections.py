"""A saved model's events in stored recordings, beside the true ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from twostream.datasets.sample import Sample
from twostream.events.decoding import find_events
from twostream.events.metrics import Comparison, compare
from twostream.inference.dense import encode_steps
from twostream.inference.detector import Detector
from twostream.inference.tables import EVENT_COLUMNS, write_table
from twostream.job.job import Job
from twostream.models.card import WEIGHTS_FILE, read_card
from twostream.models.temporal import TemporalNetworks, with_fusion
from twostream.models.tensor_files import read_weights, under
from twostream.sampling.clip import Clip, Rows, rows_needed
from twostream.sampling.dense import CHUNK_STEPS, Dense, padded
from twostream.sampling.timing import Timing
from twostream.stages.recordings import Recordings
from twostream.stages.train.tasks import Model
from twostream.stages.train.timelines import ByVideo, by_chunks, recording_features
from twostream.stages.video_pass import Outputs, Streamed, pass_over_videos
from twostream.storage import Location
from twostream.training.hardware import seeded


def compare_events(
    job: Job, model: Model, samples: Sequence[Sample]
) -> dict[str, list[Comparison]]:
    """By stream, for each sample."""
    card = read_card(model.folder)
    assert card.events is not None
    recordings, classes = Recordings(model.data, card.events), len(card.classes)
    if model.trained:
        features, widths = recording_features(job, model.trained, recordings, samples)
    else:
        features, widths = _features_by_saved_model(job, model, recordings, samples)
    with seeded(0):
        names = card.model.temporal_networks
        networks = TemporalNetworks(names, card.folds, widths, classes, card.events)
    networks.load_state_dict(under("temporal.", read_weights(model.folder / WEIGHTS_FILE)))
    compared: dict[str, list[Comparison]] = {}
    for sample in samples:
        annotation, seconds = recordings.annotation(sample), recordings.seconds(sample)
        by_network = networks.logits(features[sample.video].split(CHUNK_STEPS))
        for name, logits in with_fusion(card.model, by_network).items():
            found = find_events(logits.numpy(), seconds, card.events, card.traits)
            compared.setdefault(name, []).append(
                compare(sample, annotation, found, seconds, card.events.step, classes)
            )
    return compared


def write_events(
    folder: Location,
    compared: Mapping[str, Sequence[Comparison]],
    samples: Sequence[Sample],
    classes: Sequence[str],
) -> None:
    """A Parquet file of each stream's events, in the columns of `detect`."""
    for name, recordings in compared.items():
        rows = [
            (sample.video, start, end, classes[label], score)
            for sample, recording in zip(samples, recordings, strict=True)
            for start, end, label, score in recording.found
        ]
        write_table(folder / f"{name}.parquet", EVENT_COLUMNS, rows)


def _features_by_saved_model(
    job: Job, model: Model, recordings: Recordings, samples: Sequence[Sample]
) -> tuple[ByVideo, dict[str, int]]:
    card, widths = read_card(model.folder), {}
    assert card.fps is not None
    dense = Dense(recordings.config.step, card.fps, card.views.scale)

    def compute(chunks: Sequence[Sample]) -> torch.Tensor:
        work, depends_on = _Encode(model.folder, dense), {"model": model.identity}
        outputs = pass_over_videos(job, "features", work, depends_on, model.data.clips, chunks)
        widths.update({name: outputs[name].shape[-1] for name in card.model.streams})
        return torch.cat([torch.from_numpy(outputs[name]) for name in widths], dim=-1)

    return by_chunks(dense, recordings, samples, compute), widths


@dataclass(frozen=True)
class _Encode:
    folder: Location
    dense: Dense

    def load(self, device: torch.device) -> Streamed:
        detector = Detector(self.folder, device.type, trust_code=True)  # The job has checked.
        snippets = detector.card.model.inputs.values()

        def rows(chunk: Sample, whole: Timing) -> Rows:
            timing, views = self.dense.views(whole, self.dense.steps_of(chunk), snippets)
            return rows_needed(snippets, views, timing)

        def encode(chunk: Sample, clip: Clip) -> Outputs:
            timing, views = self.dense.views(clip.timing, self.dense.steps_of(chunk), snippets)
            streams = encode_steps(detector, clip.with_timing(timing), views)
            return {name: padded(each.numpy()) for name, each in streams.items()}

        return Streamed.one_by_one(rows, encode)
