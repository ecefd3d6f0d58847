"""Variants x seeds x splits. Each is an ordinary run, so whatever they have in common is shared."""

import logging
from collections import defaultdict
from itertools import product
from typing import Any

from twostream.config import fingerprint
from twostream.errors import InputError
from twostream.inference.score_files import read_scores
from twostream.job.dataset import Dataset, output_of
from twostream.job.job import Job
from twostream.recipes.recipe import Recipe
from twostream.search.comparison import Repeat, Results, compare
from twostream.search.config import ALONE
from twostream.stages.evaluate import evaluate
from twostream.storage import locate
from twostream.tracking.runs import Run, Tracker

log = logging.getLogger(__name__)


def study(recipe: Recipe) -> tuple[dict[str, Any], Run]:
    if recipe.data.events:
        raise InputError("A study compares classifiers; for events, run each variant by itself.")
    config, output = recipe.study, output_of(recipe)
    variants = config.variants or {recipe.name: {}}
    grid = list(product(config.splits or [recipe.data.split], config.seeds, variants))
    results: dict[str, Results] = defaultdict(dict)
    runs: list[dict[str, Any]] = []
    first_dataset: Dataset | None = None
    tags = {"recipe": recipe.name, "stage": "study"}
    tracker = Tracker(recipe.tracking, output)
    key = recipe.changed(without=("store", "output", "tracking"))
    run = Run(tracker, f"{recipe.name} study", key, params=recipe.flat(), tags=tags, once=False)
    with run:
        for number, (split, seed, variant) in enumerate(grid, 1):
            name = f"{variant}, split {split}, seed {seed}"
            log.info("study: run %d of %d: %s", number, len(grid), name)
            settings = {"name": name, "data.split": split, "seed": seed, "study": {}}
            if config.part == "validation":  # A refit would train on those videos.
                settings["train.refit"] = False
            with Job(recipe.override(variants[variant] | settings), parent=run) as job:
                result = evaluate(
                    job, config.part, config.part == "test" or config.measure == "fused"
                )
            first_dataset = first_dataset or job.dataset
            streams = [
                stream for stream, top1 in result.metrics["top1"].items() if top1 is not None
            ]
            rows: dict[str, str] = {variant: config.measure if config.measure in streams else "rgb"}
            if variant == next(iter(variants)):
                rows |= {row: stream for stream, row in ALONE.items() if stream in streams}
            for row, stream in rows.items():
                scores = read_scores(locate(result.scores) / f"{stream}.parquet")
                results[row][Repeat(split, seed)] = scores
            runs.append({"variant": variant, "split": split, "seed": seed} | result.as_dict())

        alone = [row for row in ALONE.values() if row in results]
        comparison = compare(results, alone, config.baseline)
        evaluations = [locate(each["scores"]).parent.name for each in runs]
        folder = output / "studies" / fingerprint(recipe.name, config.changed(), evaluations)
        with run.child("report", "report", folder.name) as report_run:
            if not (folder / "report.html").is_file():
                from twostream.report.study import FirstRepeat, write_study_report
                from twostream.sampling.clip import ClipSource

                assert first_dataset is not None
                first = FirstRepeat(
                    {row.name: next(iter(results[row.name].values())) for row in comparison.rows},
                    {sample.id: sample for sample in first_dataset.catalog.samples},
                    ClipSource(first_dataset.store, first_dataset.flow_layers, None),
                )
                write_study_report(folder, recipe.name, config.part, comparison, runs, first)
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
