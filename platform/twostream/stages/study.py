"""Variants x seeds x splits. Each is an ordinary run, so whatever they have in common is shared."""

import logging
from collections import defaultdict
from itertools import product
from typing import Any

from twostream.config import fingerprint
from twostream.errors import InputError
from twostream.inference.score_files import STREAMS, Scores, read_scores
from twostream.recipes.recipe import Recipe
from twostream.search.comparison import Repeat, Results, compare
from twostream.search.config import ALONE
from twostream.stages import scoring
from twostream.stages.evaluate import evaluate
from twostream.stages.job import Job, output_of
from twostream.stages.sweep import sweep
from twostream.stages.train import train
from twostream.storage import locate
from twostream.tracking.runs import Run, Tracker

log = logging.getLogger(__name__)

Scored = tuple[dict[str, Any], dict[str, Scores]]  # a run's result, and its scores by stream


def study(recipe: Recipe) -> tuple[dict[str, Any], Run]:
    config, output = recipe.study, output_of(recipe)
    variants = config.variants or {recipe.name: {}}
    grid = list(product(config.splits or [recipe.data.split], config.seeds, variants))
    results: dict[str, Results] = defaultdict(dict)
    runs = []
    tags = {"recipe": recipe.name, "stage": "study"}
    tracker, key = Tracker(recipe.tracking, output), (recipe.flat(), config)
    with Run(
        tracker, f"{recipe.name} study", key, params=recipe.flat(), tags=tags, once=False
    ) as run:
        for number, (split, seed, variant) in enumerate(grid, 1):
            name = f"{variant}, split {split}, seed {seed}"
            log.info("study: run %d of %d: %s", number, len(grid), name)
            settings = {"name": name, "data.split": split, "seed": seed, "study": {}}
            if config.part == "validation":  # a refit would train on those videos
                settings["train.refit"] = False
            with Job(recipe.override(variants[variant] | settings), parent=run) as job:
                result, scores = (
                    _test(job) if config.part == "test" else _validate(job, config.measure)
                )
            rows: dict[str, str] = {variant: config.measure if config.measure in scores else "rgb"}
            if variant == next(iter(variants)):
                rows |= {row: stream for stream, row in ALONE.items() if stream in scores}
            for row, stream in rows.items():
                results[row][Repeat(split, seed)] = scores[stream]
            runs.append({"variant": variant, "split": split, "seed": seed} | result)

        alone = [row for row in ALONE.values() if row in results]
        comparison = compare(results, alone, config.baseline)
        folder = output / "studies" / fingerprint(key, [each["scores"] for each in runs])
        with run.child("report", "report", folder.name) as report_run:
            if not (folder / "report.html").is_file():
                from twostream.report.study import write_study_report

                write_study_report(folder, recipe.name, config.part, comparison, runs)
            if not report_run.is_logged:
                for target in (report_run, run):
                    target.log_folder(folder)
    summary = {
        "report": str(folder / "report.html"),
        "part": config.part,
        "baseline": comparison.baseline,
        "rows": [row._asdict() for row in comparison.rows],
    }
    return summary | {"runs": runs}, run


def _test(job: Job) -> Scored:
    result = evaluate(job)
    streams = [stream for stream, top1 in result["top1"].items() if top1 is not None]
    return result, {s: read_scores(locate(result["scores"]) / f"{s}.parquet") for s in streams}


def _validate(job: Job, measure: str) -> Scored:
    """No test video is read. Where only a stream is compared, no fusion is searched."""
    if not job.corpus.catalog.validation:
        raise InputError("There are no validation videos; raise data.validation_fraction.")
    if measure == "fused":
        swept = sweep(job)
        source, model, data = swept.job, swept.model, swept.trained.data
    else:
        trained = train(job)
        source, model, data = job, trained.model, trained.data
    if not (videos := data.usable.validation):
        raise InputError("None of the validation videos is usable.")
    config = job.recipe.evaluate
    key = fingerprint(scoring.VERSION, str(model), data.corpus.fingerprint(videos), config)
    folder = job.output / "validations" / key
    scores = scoring.score_videos(source, model, videos, config, folder)
    top1 = {name: float(each.hits().mean()) for name, each in scores.items()}
    result = {
        "model": str(model),
        "scores": str(folder),
        "videos": len(videos),
        "views": str(config.views),
        "top1": {stream: top1.get(stream) for stream in STREAMS},
        "probes": {p: {s: top1.get(f"{p}-{s}") for s in STREAMS} for p in config.probes},
    }
    return result, scores
