"""Variants x seeds x splits. Each is an ordinary run, so whatever they have in common is shared."""

import logging
from collections import defaultdict
from itertools import product
from typing import Any

from twostream.config import fingerprint
from twostream.inference.score_files import read_scores
from twostream.recipes.recipe import Recipe
from twostream.search.comparison import Repeat, Results, compare
from twostream.stages.evaluate import evaluate
from twostream.stages.job import Job, output_of
from twostream.storage import locate
from twostream.tracking.runs import Run, Tracker

log = logging.getLogger(__name__)

_ALONE = {"rgb": "RGB alone", "flow": "flow alone"}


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
            with Job(recipe.override(variants[variant] | settings), parent=run) as job:
                result = evaluate(job)
            streams = [stream for stream, top1 in result["top1"].items() if top1 is not None]
            rows = {variant: config.measure if config.measure in streams else "rgb"}
            if variant == next(iter(variants)):
                rows |= {_ALONE[stream]: stream for stream in streams if stream in _ALONE}
            for row, stream in rows.items():
                results[row][Repeat(split, seed)] = read_scores(
                    locate(result["scores"]) / f"{stream}.parquet"
                )
            runs.append({"variant": variant, "split": split, "seed": seed} | result)

        comparison = compare(results, [name for name in _ALONE.values() if name in results])
        folder = output / "studies" / fingerprint(key, [each["report"] for each in runs])
        with run.child("report", "report", folder.name) as report_run:
            if not (folder / "report.html").is_file():
                from twostream.report.study import write_study_report

                write_study_report(folder, recipe.name, comparison, runs)
            if not report_run.is_logged:
                for target in (report_run, run):
                    target.log_folder(folder)
    table = [row._asdict() for row in comparison.rows]
    summary = {
        "report": str(folder / "report.html"),
        "baseline": comparison.baseline,
        "rows": table,
    }
    return summary | {"runs": runs}, run
