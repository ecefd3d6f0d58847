"""Joining trained streams and their fusion into a saved model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from twostream.config import fingerprint
from twostream.events.config import EventsConfig
from twostream.inference.score_files import STREAMS
from twostream.job.job import Job, StepKind
from twostream.models.card import CARD_FILE, FORMAT, ModelCard
from twostream.models.config import ModelConfig
from twostream.sampling.clip import step_of
from twostream.stages.origins import Origin
from twostream.stages.recordings import Recordings
from twostream.stages.train import refit
from twostream.stages.train.plan import feature_views, parent_cards
from twostream.stages.train.tasks import Model, Trained
from twostream.storage import Location

if TYPE_CHECKING:
    from twostream.models.fusions.base import Fusion
    from twostream.models.novelty import Familiar

MODEL = StepKind("model", "models", CARD_FILE, version=FORMAT)
_NOVELTY_VERSION = 1  # Raise it when the references or their threshold would change.


@dataclass(frozen=True)
class ChosenFusion:
    config: ModelConfig
    identity: object = None
    fit: Callable[[Trained], "Fusion"] | None = None  # None if it needs no fitting
    events: EventsConfig | None = None  # with the chosen decoding, if the model finds events


def unfitted(job: Job) -> ChosenFusion:
    """The recipe's joint network if it has one, and otherwise the average of its streams."""
    config, events = job.recipe.model, job.recipe.events if job.recipe.data.events else None
    return ChosenFusion(config if config.is_joint else config.averaging(), events=events)


def final_model(job: Job, trained: Trained, fusion: ChosenFusion) -> Model:
    """Refitted if the recipe asks for it, with thresholds if the objective has any."""
    thresholds_of = None
    if job.objective.has_thresholds and trained.data.usable.validation and not fusion.events:
        thresholds_of = _save(job, trained, trained, fusion, None)
    model = _save(job, trained, refit(job, trained), fusion, thresholds_of)
    Origin(job.output, model.identity).remember_dataset(job)
    return model


def _save(
    job: Job,
    before_refit: Trained,
    trained: Trained,
    fusion: ChosenFusion,
    thresholds_of: Model | None,
) -> Model:
    recipe, usable = job.recipe, trained.data.usable
    novelty = _NOVELTY_VERSION, before_refit.identity, feature_views(recipe).changed()
    step = job.step(
        MODEL,
        {
            "training": trained.identity,
            "fusion": (fusion.config.changed(without=("rgb", "flow")), fusion.identity),
            "classes": usable.classes,
            "groups": fingerprint([sample.group for sample in usable.train + usable.validation]),
            "views": recipe.evaluate.views.changed(),
            "fps": trained.data.fps,
            "events": fusion.events and fusion.events.changed(),
            "thresholds": thresholds_of and thresholds_of.identity,
            "novelty": None if fusion.events else novelty,
        },
    )
    if not step.is_done:
        from twostream.stages.familiar import fit_familiar

        thresholds = _thresholds(job, thresholds_of) if thresholds_of else {}
        familiar = None if fusion.events else fit_familiar(job, before_refit, trained)
        _write(step.folder, _card(job, trained, fusion, thresholds), trained, fusion, familiar)
    return Model(step.folder, step.folder.name, trained.data, trained)


def _thresholds(job: Job, model: Model) -> dict[str, tuple[float, ...]]:
    from twostream.objectives.metrics import best_thresholds
    from twostream.stages.scoring import score_samples

    scores = score_samples(job, model, model.data.usable.validation)
    return {
        name: best_thresholds(s.values, s.known_targets())
        for name, s in scores.items()
        if name in STREAMS
    }


def _card(
    job: Job, trained: Trained, fusion: ChosenFusion, thresholds: Mapping[str, tuple[float, ...]]
) -> ModelCard:
    recipe, data = job.recipe, trained.data
    own = data.usable.train + data.usable.validation
    extra = [e.sample for task in trained.tasks.values() for e in task.train if e.dataset]
    # Another dataset's file names say nothing of this one's videos, but its recordings' names may.
    groups = {s.group for s in own} | {s.group for s in extra if s.group != s.video}
    stretches = [(s.content, s.start, s.end) for s in own if fusion.events and s.id != s.video]
    whole = [s for s in own if not fusion.events or s.id == s.video]
    contents = {sample.content for sample in (*whole, *extra)}
    for parent in parent_cards(job):
        contents.update(parent.trained_contents)
        stretches += parent.trained_stretches
        groups.update(parent.groups_seen(data.usable.classes))
    has_flow = bool(data.dataset.flow_layers)
    is_cached = fusion.events or any(task.is_frozen for task in trained.tasks.values())
    return ModelCard(
        classes=data.usable.classes,
        model=fusion.config,
        frames=recipe.data.frames,
        fps=data.fps,
        flow=recipe.flow.model_copy(update={"device": "auto"}) if has_flow else None,
        flow_identity=dict(recipe.flow.identity()) if has_flow else None,
        flow_step=step_of(data.dataset.flow_layers),
        views=recipe.evaluate.views,
        precision=recipe.train.precision if is_cached else "float32",
        thresholds=dict(thresholds),
        events=fusion.events,
        traits=Recordings(data, fusion.events).traits if fusion.events else (),
        folds=len(trained.folds),
        trained_groups=tuple(sorted(groups)),
        trained_contents=tuple(sorted(contents)),
        trained_stretches=tuple(stretches),
    )


def _write(
    folder: Location,
    card: ModelCard,
    trained: Trained,
    chosen: ChosenFusion,
    familiar: "Familiar | None",
) -> None:
    """No backbone is built, and a frozen one is not even read."""
    from twostream.models.features import Widths
    from twostream.models.fusions.base import build_fusion
    from twostream.models.saved import save_model
    from twostream.models.tensor_files import merge_weights

    frozen = {n: trained.plan.backbones[n] for n, task in trained.tasks.items() if task.is_frozen}
    files = [
        (f"streams.{prefix}", file)
        for name in card.model.streams
        for prefix, file in trained.tasks[name].finished_weights
        if file != frozen.get(name)
    ]
    if joint := trained.tasks.get("fused"):
        files.append(("joint.", joint.weights))
    if card.events:  # Temporal networks take the place of the streams' heads.
        files = [(prefix, file) for prefix, file in files if file.is_file()] + [
            (f"temporal.{task.name}.{task.timelines.fold}.", task.weights)
            for task in trained.temporal
            if task.timelines and task.name in card.model.temporal_networks
        ]
    weights = merge_weights(files)
    if card.events:
        heads = tuple(f"streams.{name}.head." for name in card.model.streams)
        weights = {name: each for name, each in weights.items() if not name.startswith(heads)}
    elif card.model.flow and not joint:
        unused = Widths(0, 0)  # An average of scores takes no features.
        fusion = (
            chosen.fit(trained)
            if chosen.fit
            else build_fusion(card.model, unused, unused, len(card.classes))
        )
        weights |= fusion.state_dict(prefix="fusion.")
    save_model(folder, card, weights, frozen, familiar)
