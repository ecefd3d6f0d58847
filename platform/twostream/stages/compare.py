"""Score saved models on the test samples that none of them was trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from twostream.datasets.sample import Sample
from twostream.errors import InputError
from twostream.inference.score_files import whole_of
from twostream.job.dataset import output_of
from twostream.job.job import Job
from twostream.models.card import ModelCard, read_card
from twostream.objectives import MULTI_LABEL, targets_of
from twostream.objectives.intervals import FEWEST_GROUPS, paired_interval
from twostream.objectives.metrics import ranks
from twostream.recipes.recipe import Recipe
from twostream.stages.evaluate import saved_model
from twostream.stages.origins import Origin, find_origin
from twostream.stages.train.tasks import Model
from twostream.storage import Location
from twostream.tracking.registry import locate_model


@dataclass(frozen=True)
class _Rival:
    name: str  # as the user gave it
    folder: Location
    card: ModelCard
    origin: Origin | None


class _Ground(NamedTuple):
    """A dataset, and as much of it as is fair to every model."""

    job: Job
    settings: dict[str, Any]
    classes: list[str]
    samples: list[Sample]
    trained_on: int  # the test samples that were left out for that


class _Marks(NamedTuple):
    metrics: dict[str, float]
    by_sample: np.ndarray  # [N], of the measure that the interval is about
    answers: list[str]


def compare(models: Sequence[str], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Differences are from the first model. The overrides are a recipe's, such as data.videos."""
    if len(models) < 2:
        raise InputError("Name two or more models to compare; `twostream runs` lists them.")
    given = Recipe.build({}, dict(overrides))
    rivals = [_rival(name, given) for name in models]
    if len({bool(rival.card.events) for rival in rivals}) > 1:
        raise InputError("A model that finds events cannot be compared with one that classifies.")
    ground = _widest_ground(rivals, given, overrides)
    _refuse_unfair(ground, rivals)

    finds_events = bool(rivals[0].card.events)
    scorer = _find_events if finds_events else _classify
    samples, marks = scorer(ground, rivals, overrides)
    groups, catalog = [sample.group for sample in samples], ground.job.dataset.catalog
    return {
        "data": str(catalog.root),
        "videos": len(samples),
        "groups": len(set(groups)),
        "trained_on": ground.trained_on,
        "classes": ground.classes,
        "measure": "f1_50" if finds_events else "top1",
        "models": [
            {"model": rival.name, "metrics": own.metrics}
            | {"difference": _difference(own, marks[0], groups) if number else None}
            for number, (rival, own) in enumerate(zip(rivals, marks, strict=True))
        ],
        "changed": [
            {
                "video": sample.id,
                "label": ";".join(catalog.classes[label] for label in sample.labels),
                "answers": [each.answers[at] for each in marks],
                "scores": [float(each.by_sample[at]) for each in marks],
            }
            for at, sample in enumerate(samples)
            if len({(each.answers[at], each.by_sample[at]) for each in marks}) > 1
        ],
    }


def _rival(name: str, given: Recipe) -> _Rival:
    folder = locate_model(name, given.tracking)
    return _Rival(name, folder, read_card(folder), find_origin(folder, output_of(given)))


def _widest_ground(
    rivals: Sequence[_Rival], given: Recipe, overrides: Mapping[str, Any]
) -> _Ground:
    """Of the models' datasets that still open, the one with the most samples, or the later one."""
    grounds, errors = [], []
    for settings in reversed(_datasets(rivals, given)):
        try:
            grounds.append(_ground(rivals, settings, overrides))
        except InputError as error:
            errors.append(error)
    if not grounds:
        raise errors[0]
    return max(grounds, key=lambda ground: len(ground.samples))


def _datasets(rivals: Sequence[_Rival], given: Recipe) -> list[dict[str, Any]]:
    """The settings of each dataset to consider, which the overrides are then laid over."""
    if given.data.videos or given.data.generate:
        card = rivals[0].card
        is_multi_label = not card.events and card.model.objective == MULTI_LABEL.name
        return [{"data": {"events": bool(card.events), "multi_label": is_multi_label or None}}]
    found: list[dict[str, Any]] = []
    for origin in filter(None, (rival.origin for rival in rivals)):
        settings = {"data": origin.settings()["data"], "output": str(origin.output)}
        found = [*(each for each in found if each != settings), settings]
    if not found:
        raise InputError(
            "This work folder does not know which videos these models were tested on; "
            "add data.videos=FOLDER, and data.splits=LISTS if there are any."
        )
    return found


def _job(rival: _Rival, settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> Job:
    """It prepares the videos as this model's were, and in the model's own store if it has one."""
    store = rival.origin and rival.origin.settings().get("store")
    evaluate = rival.card.views.model_dump() | {"model": str(rival.folder)}
    recipe = Recipe.build({**settings, "store": store, "evaluate": evaluate}, dict(overrides))
    return Job(recipe, tracked=False)


def _ground(
    rivals: Sequence[_Rival], settings: dict[str, Any], overrides: Mapping[str, Any]
) -> _Ground:
    job = _job(rivals[0], settings, overrides)
    catalog = job.dataset.catalog
    shared = [n for n in catalog.classes if all(n in rival.card.classes for rival in rivals)]
    seen = {s for rival in rivals for s in rival.card.seen(catalog.test, catalog.classes)}
    labels = set(map(catalog.classes.index, shared))
    samples = [
        sample
        for sample in catalog.test
        if sample not in seen and (job.recipe.data.events or labels.intersection(sample.labels))
    ]
    return _Ground(job, settings, shared, samples, len(seen))


def _refuse_unfair(ground: _Ground, rivals: Sequence[_Rival]) -> None:
    catalog, objective = ground.job.dataset.catalog, ground.job.objective
    for rival in rivals:
        if rival.card.events and rival.card.classes != catalog.classes:
            raise InputError(
                f"Models of events must have the dataset's classes, and {rival.name} has others."
            )
        if (own := rival.card.model.objective) != objective.name:
            raise InputError(f"{rival.name} is {own}, but the labels of {catalog.root} are not.")
    if len(ground.classes) < (1 if objective.has_thresholds else 2):
        raise InputError(
            f"The models share {len(ground.classes)} of the classes of {catalog.root}, "
            "which is too few to compare them."
        )
    if not ground.samples:
        raise InputError(
            f"No test sample of {catalog.root} is fair to all of the models: they were trained on "
            f"{ground.trained_on:,} of its {len(catalog.test):,}. Train them on one split, or name "
            "new videos with data.videos and data.splits."
        )


def _on_samples(job: Job, rival: _Rival, samples: Sequence[Sample]) -> Model:
    """Only these samples' videos are extracted, if the model's store lacks them."""
    catalog, videos = job.dataset.catalog, {sample.video for sample in samples}
    files = tuple(file for file in catalog.files if file.id in videos)
    few = replace(
        catalog,
        train=(),
        validation=(),
        test=tuple(samples),
        files=files,
        unreadable={},
        missing=(),
    )
    config = job.dataset.config.model_copy(update={"max_bad_fraction": 1})
    return saved_model(job, rival.folder, replace(job.dataset, catalog=few, config=config))


def _usable(ground: _Ground, usable: Sequence[set[str]]) -> list[Sample]:
    """The samples whose keys every model could use."""
    if not (samples := [s for s in ground.samples if all(s.key in each for each in usable)]):
        raise InputError("None of the test videos is usable.")
    return samples


def _classify(
    ground: _Ground, rivals: Sequence[_Rival], overrides: Mapping[str, Any]
) -> tuple[list[Sample], list[_Marks]]:
    by_key = [_scores(ground, rival, overrides) for rival in rivals]
    samples, catalog = _usable(ground, list(map(set, by_key))), ground.job.dataset.catalog
    targets = targets_of([sample.labels for sample in samples], len(catalog.classes))
    targets, marks = targets[:, list(map(catalog.classes.index, ground.classes))], []
    for rival, scores in zip(rivals, by_key, strict=True):
        columns = list(map(rival.card.classes.index, ground.classes))
        values = np.stack([scores[sample.key][columns] for sample in samples])
        cuts = rival.card.thresholds.get(whole_of(rival.card.thresholds))
        metrics = ground.job.objective.metrics(values, targets, cuts and [cuts[c] for c in columns])
        answers = [
            ";".join(ground.classes[at] for at in sorted(best[:count]))
            for best, count in zip(np.argsort(-values, kind="stable"), targets.sum(1), strict=True)
        ]
        marks.append(_Marks(metrics, (ranks(values, targets) == 0).astype(float), answers))
    return samples, marks


def _scores(ground: _Ground, rival: _Rival, overrides: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The whole model's, by sample key. Those that its own run gave are not computed again."""
    job = _job(rival, ground.settings, overrides)
    has_own_views = job.recipe.evaluate.views == rival.card.views
    known = rival.origin.scores() if rival.origin and has_own_views else {}
    if missing := [sample for sample in ground.samples if sample.key not in known]:
        with job:
            model = _on_samples(job, rival, missing)
            if samples := model.data.usable.test:
                from twostream.stages.scoring import model_outputs

                outputs = model_outputs(job, model, samples)
                values = outputs[whole_of(outputs)]
                known |= {sample.key: row for sample, row in zip(samples, values, strict=True)}
    return known


def _find_events(
    ground: _Ground, rivals: Sequence[_Rival], overrides: Mapping[str, Any]
) -> tuple[list[Sample], list[_Marks]]:
    from twostream.events.metrics import all_metrics, segmental_f1
    from twostream.stages.detections import compare_events

    by_key = []
    for rival in rivals:
        with _job(rival, ground.settings, overrides) as job:
            model = _on_samples(job, rival, ground.samples)
            samples = _usable(ground, [{sample.key for sample in model.data.usable.test}])
            compared = compare_events(job, model, samples)
        whole = compared[whole_of(compared)]
        by_key.append({sample.key: each for sample, each in zip(samples, whole, strict=True)})
    samples, marks = _usable(ground, list(map(set, by_key))), []
    for found in by_key:
        recordings = [found[sample.key] for sample in samples]
        by_sample = np.array([segmental_f1([each], 0.5) for each in recordings])
        answers = [f"{len(each.found)} events" for each in recordings]
        marks.append(_Marks(all_metrics(recordings), by_sample, answers))
    return samples, marks


def _difference(own: _Marks, first: _Marks, groups: Sequence[str]) -> dict[str, Any]:
    interval = paired_interval(own.by_sample - first.by_sample, groups)
    if len(set(groups)) < FEWEST_GROUPS:
        return {"mean": interval.mean, "low": None, "high": None, "verdict": "too few groups"}
    return interval._asdict() | {"verdict": interval.verdict}
