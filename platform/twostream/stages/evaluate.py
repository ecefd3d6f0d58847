"""Score the test videos, each exactly once, after every choice has been made."""

import hashlib
import logging
from typing import Any

from twostream.config import fingerprint
from twostream.datasets.catalog import Catalog
from twostream.errors import InputError
from twostream.inference.score_files import STREAMS, write_scores
from twostream.models.card import WEIGHTS_FILE, ModelCard, read_card
from twostream.stages import scoring
from twostream.stages.extract import Extracted, extract
from twostream.stages.job import Job
from twostream.stages.sweep import Swept, sweep
from twostream.storage import Location
from twostream.tracking.registry import locate_model
from twostream.training import metrics

log = logging.getLogger(__name__)


def evaluate(job: Job) -> dict[str, Any]:
    config, swept = job.recipe.evaluate, None
    if not job.corpus.catalog.test:
        raise InputError("There are no test videos; raise data.test_fraction, or list some.")
    if leaked := _leaked_groups(job.corpus.catalog):
        log.warning(
            "The lists put %d groups, such as %r, in both training and test, which flatters "
            "the accuracy; `twostream check` names them.",
            len(leaked),
            min(leaked),
        )
    if config.model:
        model = locate_model(config.model, job.recipe.tracking)
        _check_saved_model(job, read_card(model))
        source, data = job, extract(job)
        weights = hashlib.sha256((model / WEIGHTS_FILE).read_bytes()).hexdigest()
    else:
        swept = sweep(job)
        source, data, model, weights = swept.job, swept.trained.data, swept.model, None
    if not data.usable.test:
        raise InputError("None of the test videos is usable.")

    videos = data.corpus.fingerprint(data.usable.test)
    key = fingerprint(
        scoring.VERSION,
        str(model),
        weights,
        swept and swept.key,
        videos,
        sorted(data.failed),
        config,
    )
    folder = job.output / "evaluations" / key
    with job.run.child("evaluate", "evaluate", key, config.model_dump(mode="json")) as run:
        if not (folder / "result.json").is_file():
            job.connect()
            run.open()
            _measure(source, data, model, swept, folder)
        result = (folder / "result.json").read_json()
        if not run.is_logged:
            for target in (run, job.run):
                target.log_metrics(_flat_metrics(result))
                target.log_folder(folder / "report")
    return result | {"run_id": job.run.id}


def _leaked_groups(catalog: Catalog) -> set[str]:
    seen = {video.group for video in (*catalog.train, *catalog.validation)}
    return seen & {video.group for video in catalog.test}


def _check_saved_model(job: Job, card: ModelCard) -> None:
    catalog = job.corpus.catalog
    if card.classes != catalog.classes:
        odd = sorted(set(card.classes) ^ set(catalog.classes))
        how = f"{odd[0]!r} is in only one of them" if odd else "they are in another order"
        raise InputError(f"The saved model's classes are not this dataset's: {how}.")
    own = job.recipe.flow.identity()
    if card.flow_identity and card.flow_identity != own:
        raise InputError(
            f"The saved model was trained on the flow {card.flow_identity}, not {own}."
        )
    card.refuse_trained_groups({video.group for video in catalog.test})


def _measure(
    job: Job, data: Extracted, model: Location, swept: Swept | None, folder: Location
) -> None:
    from twostream.stages.reports import evaluation_report

    config, usable = job.recipe.evaluate, data.usable
    log.info("evaluate: %d test videos, %s views each", len(usable.test), config.views)
    scores = scoring.score_videos(job, model, usable.test, config, folder / "parts")
    for name, each in scores.items():
        write_scores(folder / f"scores/{name}.parquet", each)
    figures = {name: metrics.accuracies(s.values, s.known_labels()) for name, s in scores.items()}

    def by_stream(measure: str, prefix: str = "") -> dict[str, float | None]:
        return {name: figures.get(prefix + name, {}).get(measure) for name in STREAMS}

    result = {
        "model": str(model),
        "report": str(folder / "report/report.html"),
        "scores": str(folder / "scores"),
        "videos": len(usable.test),
        "unusable_test_videos": len(data.corpus.catalog.test)
        - len(usable.test)
        + usable.missing_from_test,
        "groups_also_trained_on": len(_leaked_groups(usable)),
        "failed": data.summary()["failed"],
        "split": job.recipe.data.split,
        "views": str(config.views),
        "fusion": read_card(model).model.fusion,
        **{measure: by_stream(measure) for measure in ("top1", "top5", "mean_class")},
        "probes": {probe: by_stream("top1", f"{probe}-") for probe in config.probes},
    }
    evaluation_report(job, folder / "report", result, scores, swept)
    (folder / "result.json").write_json(result)


def _flat_metrics(result: dict[str, Any]) -> dict[str, float]:
    tables = {measure: result[measure] for measure in ("top1", "top5", "mean_class")}
    return {"test/videos": result["videos"]} | {
        f"test/{stream}/{measure}": value
        for measure, table in (tables | result["probes"]).items()
        for stream, value in table.items()
        if value is not None
    }
