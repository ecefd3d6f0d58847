"""The driver's work on networks: checking a recipe's, and joining trained parts into a model."""

from collections.abc import Sequence
from functools import partial

import torch

from twostream.datasets.catalog import Catalog
from twostream.models.card import ModelCard
from twostream.models.config import ModelConfig
from twostream.models.saved import save_model
from twostream.models.stream import Stream
from twostream.models.tensor_files import Weights, read_weights, write_weights
from twostream.models.two_stream import TwoStreamModel
from twostream.stages.job import Job
from twostream.stages.tasks import class_counts, initial_weights, parent_cards
from twostream.storage import Location
from twostream.tracking.registry import locate_model
from twostream.training.networks import starting_stream
from twostream.training.task import Task


def start_streams(job: Job, candidates: Sequence[ModelConfig]) -> None:
    """Save each stream's first weights, so that workers need no hub, and try each pairing."""
    recipe, streams = job.recipe, {}
    find = partial(locate_model, config=recipe.tracking)
    for name, config in recipe.model.streams.items():
        classes = sum(class_counts(job, name))
        streams[name] = starting_stream(name, config, classes, recipe.seed, find)
        if not (file := initial_weights(job, name)).is_file():
            write_weights(file, streams[name].state_dict())
    for candidate in candidates:
        TwoStreamModel(candidate, len(job.corpus.catalog.classes), streams)


def start_joint(job: Job, task: Task, streams: Sequence[Task]) -> None:
    joint = _model(job, task.model, streams).joint
    assert joint is not None
    write_weights(task.initial_weights, joint.state_dict())


def save_whole(
    job: Job,
    folder: Location,
    config: ModelConfig,
    tasks: Sequence[Task],
    trained_on: Catalog,
    fusion: Weights | None = None,
) -> None:
    recipe = job.recipe
    model = _model(job, config, [task for task in tasks if task.name != "fused"])
    if model.joint:
        model.joint.load_state_dict(read_weights(tasks[-1].weights))
    if model.fusion and fusion:
        model.fusion.load_state_dict(fusion)
    groups = {video.group for video in (*trained_on.train, *trained_on.validation)}
    for card in parent_cards(job):
        groups.update(card.trained_groups)
    card = ModelCard(
        classes=trained_on.classes,
        model=config,
        frames=recipe.data.frames,
        flow=recipe.flow.model_copy(update={"device": "auto"}) if job.flow_layers else None,
        flow_identity=dict(recipe.flow.identity()) if job.flow_layers else None,
        views=recipe.evaluate.views,
        trained_groups=tuple(sorted(groups)),
    )
    save_model(folder, model, card)


def _model(job: Job, config: ModelConfig, tasks: Sequence[Task]) -> TwoStreamModel:
    classes, streams = len(job.corpus.catalog.classes), {}
    for task in tasks:
        weights = read_weights(task.weights)
        for name in ("head.weight", "head.bias"):  # other datasets' classifiers are left behind
            weights[name] = weights[name][:classes]
        streams[task.name] = Stream(task.name, config.streams[task.name], classes)
        streams[task.name].load_state_dict(weights)
    torch.manual_seed(job.recipe.seed)
    return TwoStreamModel(config, classes, streams)
