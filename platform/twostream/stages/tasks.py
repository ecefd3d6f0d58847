"""The training tasks of a recipe, each in a folder named by the hash of all that it depends on."""

import hashlib
from collections.abc import Sequence
from itertools import accumulate

from twostream.config import fingerprint
from twostream.errors import InputError
from twostream.models.card import WEIGHTS_FILE, ModelCard, read_card
from twostream.models.config import NAMED_WEIGHTS, FlowStreamConfig
from twostream.sampling.config import Example, sources
from twostream.stages.extract import Extracted
from twostream.stages.job import Job
from twostream.storage import Location
from twostream.tracking.registry import locate_model
from twostream.training.config import PHASES, WHERE_AND_HOW
from twostream.training.task import Task

_VERSION = 1  # raise it when the same settings would train to other weights


def class_counts(job: Job, stream: str) -> list[int]:
    return [len(corpus.catalog.classes) for corpus in (job.corpus, *job.extra_corpora[stream])]


def initial_weights(job: Job, stream: str) -> Location:
    config = job.recipe.model.streams[stream]
    digests = [_digest(place) for place in _starting_places(job, stream)]
    key = fingerprint(_VERSION, config, digests, class_counts(job, stream), job.recipe.seed)
    return job.output / f"initial/{stream}-{key}.safetensors"


def parent_cards(job: Job) -> list[ModelCard]:
    """Of the saved models that the streams start from, where they know any of these classes."""
    places = (place for name in job.recipe.model.streams for place in _starting_places(job, name))
    cards = (read_card(place) for place in places if place.is_folder())
    return [card for card in cards if set(card.classes) & set(job.corpus.catalog.classes)]


def stream_task(job: Job, stream: str, datasets: Sequence[Extracted]) -> Task:
    """The first dataset is the recipe's own. Any others add their training videos."""
    _refuse_held_out_videos(stream, datasets[0], datasets[1:])
    initial = initial_weights(job, stream)
    layers = [job.flow_layers.get(source) for source in sources(job.recipe.model.inputs[stream])]
    return _task(job, stream, datasets, initial, depends_on=(initial.name, layers))


def joint_task(job: Job, data: Extracted, streams: Sequence[Task]) -> Task:
    depends_on = [task.folder.name for task in streams], job.recipe.model
    initial = job.output / f"initial/fused-{fingerprint(depends_on)}.safetensors"
    return _task(job, "fused", [data], initial, depends_on)


def _task(
    job: Job, name: str, datasets: Sequence[Extracted], initial: Location, depends_on: object
) -> Task:
    recipe, config, own = job.recipe, job.recipe.train, datasets[0]
    if empty := own.usable.empty_classes:
        raise InputError(f"The class {empty[0]!r} has no usable training video.")
    counts = [len(data.usable.classes) for data in datasets]
    key = fingerprint(
        depends_on,
        config.phase(name).model_dump(exclude={"extra_data"}),
        config.model_dump(exclude={*PHASES, "refit", *WHERE_AND_HOW}),
        recipe.model.segments,
        [data.corpus.fingerprint(data.usable.train) for data in datasets],
        own.corpus.fingerprint(own.usable.validation),
    )
    first_labels = accumulate(counts, initial=0)
    return Task(
        name=name,
        folder=job.output / f"training/{name}-{key}",
        initial_weights=initial,
        # A stream alone averages its snippets, whatever the fusion will do with them.
        model=recipe.model if name == "fused" else recipe.model.averaging(),
        config=config,
        seed=recipe.seed,
        stores=[data.corpus.store for data in datasets],
        layers=job.flow_layers,
        class_counts=counts,
        train=[
            Example(video.id, first + video.label, number)
            for number, (data, first) in enumerate(zip(datasets, first_labels, strict=False))
            for video in data.usable.train
        ],
        validation=[Example(video.id, video.label) for video in own.usable.validation],
    )


def _refuse_held_out_videos(stream: str, own: Extracted, extras: Sequence[Extracted]) -> None:
    catalog = own.corpus.catalog
    held_out = {str(catalog.root / video.id) for video in (*own.usable.validation, *catalog.test)}
    for extra in extras:
        for video in extra.usable.train:
            if str(extra.usable.root / video.id) in held_out:
                raise InputError(
                    f"train.{stream}.extra_data would train on {video.id!r}, which this recipe "
                    "validates or tests on."
                )


def _starting_places(job: Job, stream: str) -> list[Location]:
    """The weights files and saved models that a stream starts from."""
    config = job.recipe.model.streams[stream]
    named = [config.weights]
    if isinstance(config, FlowStreamConfig) and config.network:
        named.append(config.network.weights)
    return [locate_model(uri, job.recipe.tracking) for uri in named if uri not in NAMED_WEIGHTS]


def _digest(place: Location) -> str | None:
    file = place / WEIGHTS_FILE if place.is_folder() else place
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None
