"""A recipe's training tasks, and all that each of them depends on."""

from collections.abc import Sequence
from dataclasses import dataclass

from twostream.datasets.sample import Sample
from twostream.errors import InputError
from twostream.job.dataset import in_content_order, training_identity
from twostream.job.job import Job, Step, StepKind
from twostream.objectives import objective_for
from twostream.sampling.config import Example, FlowInput, sources
from twostream.sampling.dense import Dense
from twostream.stages.extract import Extracted
from twostream.stages.recordings import Fold
from twostream.stages.train.plan import ModelPlan, feature_views
from twostream.storage import Location
from twostream.training.task import WEIGHTS_FILE, Task, TaskDataset, WeightFiles

TRAINING = StepKind("train", "training", WEIGHTS_FILE, version=2)
REFIT = TRAINING._replace(stage="refit")


@dataclass(frozen=True)
class Trained:
    plan: ModelPlan
    data: Extracted
    tasks: dict[str, Task]  # the streams', then any joint network's under "fused"
    temporal: Sequence[Task] = ()  # of a model of events: a network of each name for each fold
    folds: Sequence[Fold] = ()

    @property
    def identity(self) -> list[str]:
        return [task.folder.name for task in (*self.tasks.values(), *self.temporal)]


@dataclass(frozen=True)
class Model:
    """A saved model, and the dataset as it sees it."""

    folder: Location
    identity: str
    data: Extracted
    trained: Trained | None = None  # None if another job made it


def stream_task(
    job: Job, plan: ModelPlan, name: str, datasets: Sequence[Extracted]
) -> tuple[Step, Task]:
    """The first dataset is the recipe's own. Any others add their training samples."""
    _refuse_held_out_videos(name, datasets[0], datasets[1:])
    depends_on = {
        "network": plan.networks[name],
        "pixels": [pixels_identity(job, data, name) for data in datasets],
    }
    if job.recipe.is_frozen(name):
        depends_on |= {
            "backbone": plan.backbones[name].name,
            "views": feature_views(job.recipe).changed(),
        }
    return _task(job, name, datasets, plan.initial_weights(name), depends_on)


def joint_task(job: Job, streams: Trained) -> tuple[Step, Task]:
    model = job.recipe.model
    depends_on = {
        "streams": streams.identity,
        "fusion": model.changed(without=("rgb", "flow")),
        "fusion_code": job.code_of(model.fusion),
    }
    weights = [file for task in streams.tasks.values() for file in task.finished_weights]
    return _task(job, "fused", [streams.data], weights, depends_on)


def pixels_identity(job: Job, data: Extracted, stream: str) -> dict:
    """All but the videos that decides what a stream is shown."""
    snippet, layers = job.recipe.model.inputs[stream], data.dataset.flow_layers
    is_timed = isinstance(snippet, FlowInput) or (snippet.length > 1 and not snippet.spread)
    return {
        "frames": data.dataset.config.frames.changed(),
        "flow": [
            data.dataset.flow_identity(source) for source in sources(snippet) if source in layers
        ],
        "fps": data.fps if is_timed else None,
    }


def features_identity(job: Job, trained: Trained, task: Task) -> dict:
    """All but the videos that decides a stream's pooled features."""
    recipe, plan, name = job.recipe, trained.plan, task.name
    network: object = task.folder.name
    if task.is_frozen:  # Neither the head nor the seed changes what the backbone gives.
        of_head = ("head", "dropout", "tokens", "weights")
        settings = {key: value for key, value in plan.networks[name].items() if key not in of_head}
        network = name, settings, plan.backbones[name].name
    return {
        "network": network,
        "pixels": pixels_identity(job, trained.data, name),
        "precision": recipe.train.precision,
        "views": feature_views(recipe).changed(),
        "dense": dense_sampling(job, trained.data) if recipe.data.events else None,
    }


def dense_sampling(job: Job, data: Extracted) -> Dense:
    assert data.fps is not None  # Only imported frames have none, and those have no events.
    return Dense(job.recipe.events.step, data.fps, job.recipe.evaluate.scale)


def _task(
    job: Job, name: str, datasets: Sequence[Extracted], initial: WeightFiles, depends_on: dict
) -> tuple[Step, Task]:
    recipe, config, phase = job.recipe, job.recipe.train, job.recipe.train.phase(name)
    if empty := datasets[0].usable.empty_classes:
        raise InputError(f"The class {empty[0]!r} has no usable training video.")
    train = [in_content_order(data.usable.train) for data in datasets]
    validation = in_content_order(datasets[0].usable.validation)
    is_frozen = name != "fused" and recipe.is_frozen(name)
    depends_on |= {
        "train": list(map(training_identity, train)),
        "validation": training_identity(validation),
        "classes": [(len(data.usable.classes), data.usable.multi_label) for data in datasets],
        "phase": phase.changed(without=("extra_data",)),
        "loss_code": job.code_of(phase.loss),
        "precision": config.precision,
        "seed": recipe.seed,
    }
    if not is_frozen:
        depends_on |= {
            "augment": config.augment.changed(),
            "validation_views": config.validation.changed(),
            "segments": recipe.model.segments,
            "micro_batch": config.micro_batch,
            "batch_norm_shards": config.batch_norm_shards,
        }
    network = recipe.model.streams.get(name)
    is_refit = config.refit and not validation and bool(job.dataset.catalog.validation)
    params = phase.model_dump(mode="json") | {"samples": sum(map(len, train)), "refit": is_refit}
    params |= network.model_dump(mode="json", exclude={"architecture"}) if network else {}
    step = job.step(REFIT if is_refit else TRAINING, depends_on, name, params)
    return step, Task(
        name=name,
        folder=step.folder,
        initial_weights=initial,
        # A stream alone averages its snippets, whatever the fusion will do with them.
        model=recipe.model if name == "fused" else recipe.model.averaging(),
        config=config,
        seed=recipe.seed,
        datasets=[
            TaskDataset(d.clips, objective_for(d.usable.multi_label), len(d.usable.classes))
            for d in datasets
        ],
        train=[Example(sample, number) for number, own in enumerate(train) for sample in own],
        validation=list(map(Example, validation)),
        is_frozen=is_frozen,
    )


def _refuse_held_out_videos(stream: str, own: Extracted, extras: Sequence[Extracted]) -> None:
    held_out: Sequence[Sample] = (
        (*own.usable.validation, *own.dataset.catalog.test) if extras else ()
    )
    contents = {sample.content for sample in held_out}
    for extra in extras:
        for sample in extra.usable.train:
            if sample.content in contents:
                raise InputError(
                    f"train.{stream}.extra_data would train on {sample.video!r}, which this recipe "
                    "validates or tests on."
                )
