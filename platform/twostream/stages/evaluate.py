"""Score the test videos, each exactly once, after every choice has been made."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from twostream.config import fingerprint
from twostream.datasets.catalog import refuse_untestable
from twostream.datasets.sample import Sample, Subset
from twostream.errors import InputError
from twostream.inference.evaluation import ByStream, Evaluation
from twostream.inference.score_files import STREAMS, whole_of, write_scores
from twostream.job.dataset import Dataset
from twostream.job.job import Job, StepKind
from twostream.models.card import ModelCard, read_card
from twostream.stages.extract import extract
from twostream.stages.origins import Origin
from twostream.stages.recordings import Recordings
from twostream.stages.saving import final_model, unfitted
from twostream.stages.sweep import sweep
from twostream.stages.sweep.result import Swept
from twostream.stages.train import train
from twostream.stages.train.plan import weights_digest
from twostream.stages.train.tasks import Model
from twostream.storage import Location, locate

log = logging.getLogger(__name__)

EVALUATION = StepKind("evaluate", "evaluations", "result.json", version=3)

Scored = tuple[dict[str, dict[str, float]], Callable[[Evaluation], None]]
"""Each stream's metrics, and the function that writes the report."""


def evaluate(
    job: Job, subset: Literal["test", "validation"] = "test", searches: bool = True
) -> Evaluation:
    """A study may ask for validation instead, and for averaged streams in place of a search."""
    config, catalog = job.recipe.evaluate, job.dataset.catalog
    if subset == "test":
        refuse_untestable(catalog)
    elif not catalog.validation:
        raise InputError("There are no validation videos; raise data.validation_fraction.")
    if subset == "test" and (leaked := catalog.leaked_groups()):
        log.warning(
            "The lists put %d groups, such as %r, or copies of their files in both training and "
            "test, which flatters the accuracy; `twostream check` names them.",
            *(len(leaked), min(leaked)),
        )
    swept = None
    if config.model:
        _refuse_unsuitable(job, read_card(locate(config.model)), subset)
        model = saved_model(job, locate(config.model), job.dataset)
    elif searches:
        model = (swept := sweep(job)).model
    else:
        model = final_model(job, train(job), unfitted(job))
    if not model.data.usable.subsets[subset]:
        raise InputError(f"None of the {subset} videos is usable.")

    depends_on = {
        "model": model.identity,
        "sweep": swept and swept.search and swept.search.folder.name,
        "samples": fingerprint(subset, model.data.usable.subsets),
        "events": list(catalog.annotations.values()),
        "left_out": (sorted(model.data.failed), catalog.notes),
        "views": config.views.changed(),
        "probes": config.probes,
        "title": (job.recipe.name, job.recipe.data.split),
    }
    with job.step(EVALUATION, depends_on, params=config.model_dump(mode="json")) as step:
        file, report = step.folder / EVALUATION.last_file, step.folder / "report"
        if not step.is_done:
            file.write_json(
                _measure(swept.job if swept else job, model, swept, subset, step.folder)
            )
        places = {"model": str(model.folder), "scores": str(step.folder / "scores")}
        result = Evaluation(**file.read_json() | places | {"report": str(report / "report.html")})
        if not step.run.is_logged:
            for run in (step.run, job.run):
                run.log_metrics(result.for_tracking())
                run.log_folder(report)
    return result


def saved_model(job: Job, folder: Location, dataset: Dataset) -> Model:
    """The model that the job has adopted, with these videos extracted for it."""
    card = read_card(folder)
    own = job.recipe.flow.identity()
    if card.flow_identity and card.flow_identity != own:
        raise InputError(
            f"The saved model was trained on the flow {card.flow_identity}, not {own}."
        )
    settings = card.changed(without=("trained_groups", "trained_contents", "trained_stretches"))
    flow = list(map(dataset.flow_identity, dataset.flow_layers))
    code = job.code_of(*card.model.import_paths)
    identity = fingerprint(weights_digest(folder), settings, code, flow)
    return Model(folder, identity, replace(extract(job, dataset), fps=card.fps))


def _refuse_unsuitable(job: Job, card: ModelCard, subset: Subset) -> None:
    catalog = job.dataset.catalog
    if card.classes != catalog.classes:
        odd = sorted(set(card.classes) ^ set(catalog.classes))
        how = f"{odd[0]!r} is in only one of them" if odd else "they are in another order"
        raise InputError(f"The saved model's classes are not this dataset's: {how}.")
    if bool(card.events) != job.recipe.data.events:
        does = "finds events" if card.events else "classifies clips"
        raise InputError(f"The saved model {does}, but this recipe does not.")
    if card.model.objective != job.objective.name:
        raise InputError(f"The saved model is {card.model.objective}, but these labels are not.")
    card.refuse_seen(catalog.subsets[subset], catalog.classes, subset)


def _measure(
    job: Job, model: Model, swept: Swept | None, subset: Subset, folder: Location
) -> Evaluation:
    config, data, card = job.recipe.evaluate, model.data, read_card(model.folder)
    samples = data.usable.subsets[subset]
    log.info("evaluate: scoring the %s subset", subset)
    score = _find_events if card.events else _classify
    figures, write_report = score(job, model, swept, samples, folder)

    def by_stream(measure: str, prefix: str = "") -> ByStream:
        return {name: figures.get(prefix + name, {}).get(measure) for name in STREAMS}

    recordings = card.events and Recordings(data, card.events)
    listed = len(data.dataset.catalog.test) + data.usable.missing_from_test
    result = Evaluation(
        subset=subset,
        videos=len(samples),
        events=recordings and sum(len(recordings.events(sample)) for sample in samples),
        unusable_test_videos=listed - len(data.usable.test),
        groups_also_trained_on=len(data.usable.leaked_groups()),
        failed=data.failures,
        notes=data.usable.notes,
        split=job.recipe.data.split,
        views=str(config.views),
        fusion=card.model.fusion,
        flow_verdict=swept.flow_verdict if swept else None,
        metrics={measure: by_stream(measure) for measure in figures["rgb"]},
        probes={probe: by_stream("top1", f"{probe}-") for probe in config.probes},
    )
    write_report(result)
    return result


def _classify(
    job: Job, model: Model, swept: Swept | None, samples: Sequence[Sample], folder: Location
) -> Scored:
    from twostream.stages.reports import evaluation_report
    from twostream.stages.scoring import score_samples

    scores, thresholds = score_samples(job, model, samples), read_card(model.folder).thresholds
    for name, each in scores.items():
        write_scores(folder / f"scores/{name}.parquet", each)
    if model.trained:
        file = folder / f"scores/{whole_of(scores)}.parquet"
        Origin(job.output, model.identity).remember_scores(file, samples)
    figures = {name: each.metrics(thresholds.get(name)) for name, each in scores.items()}
    return figures, lambda r: evaluation_report(job, folder / "report", r, model, scores, swept)


def _find_events(
    job: Job, model: Model, swept: Swept | None, samples: Sequence[Sample], folder: Location
) -> Scored:
    from twostream.events.metrics import all_metrics
    from twostream.stages.detections import compare_events, write_events
    from twostream.stages.reports import events_report

    compared = compare_events(job, model, samples)
    write_events(folder / "scores", compared, samples, model.data.usable.classes)
    figures = {name: all_metrics(recordings) for name, recordings in compared.items()}
    return figures, lambda r: events_report(job, folder / "report", r, model, compared, swept)
