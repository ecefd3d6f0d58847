"""The commands that carry out a recipe."""

import shlex
import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from twostream.cli.command import (
    Commands,
    Reply,
    add_command,
    add_recipe_arguments,
    positive,
    table,
)

if TYPE_CHECKING:
    from twostream.recipes.recipe import Recipe
    from twostream.tracking.runs import Run


def register(commands: Commands) -> None:
    for name, summary, action in (
        ("run", "extract, train, sweep and evaluate; finished work is skipped", evaluate),
        ("extract", "decode the videos and compute their flow, into the store", extract),
        ("train", "train both streams", train),
        ("sweep", "search fusions and stream weights on the validation videos", sweep),
        ("evaluate", "score the test videos and write the report", evaluate),
        ("study", "compare a recipe's variants over seeds and splits", study),
    ):
        parser = add_command(commands, name, summary, action)
        add_recipe_arguments(parser)
        if name == "extract":
            parser.add_argument(
                "--dry-run", action="store_true", help="only estimate time and size"
            )
    parser = add_command(commands, "ui", "serve the MLflow UI on these runs", ui)
    parser.add_argument("--port", type=positive, default=5000)
    parser.add_argument("--tracking-uri", help="by default, where a recipe without one logs")


def recipe_of(arguments: Namespace) -> "Recipe":
    from twostream.recipes.loading import load_recipe

    recipe = load_recipe(arguments.recipe, arguments.overrides)
    from twostream.stages.adopt import adopt_saved_model, adopt_store

    return adopt_store(adopt_saved_model(recipe))


def extract(arguments: Namespace) -> Reply:
    recipe = recipe_of(arguments)
    from twostream.stages.extract import extract
    from twostream.stages.job import Job

    if arguments.dry_run:
        from twostream.stages.estimate import estimate

        guess = estimate(Job(recipe, tracked=False))
        return Reply(guess.summary(), str(guess))
    with Job(recipe, trains=False) as job:
        result = extract(job).summary()
    lines = ["{videos} videos in {store}: {computed} computed, {reused} reused".format(**result)]
    lines += ["Set aside {video}: {reason}".format(**each) for each in result["failed"]]
    return Reply(result, "\n".join(lines))


def train(arguments: Namespace) -> Reply:
    recipe = recipe_of(arguments)
    from twostream.stages.job import Job
    from twostream.stages.train import train_command

    with Job(recipe) as job:
        result = train_command(job)
    return Reply(result, _places(result, job.run))


def sweep(arguments: Namespace) -> Reply:
    recipe = recipe_of(arguments)
    from twostream.stages.job import Job
    from twostream.stages.sweep import sweep_command

    with Job(recipe) as job:
        result = sweep_command(job)
    chosen = f"Chose {result['best']['fusion']} from {result['trials']} trials."
    return Reply(result, f"{chosen}\n\n{_places(result, job.run)}")


def evaluate(arguments: Namespace) -> Reply:
    recipe = recipe_of(arguments)
    from twostream.stages.evaluate import evaluate
    from twostream.stages.job import Job

    with Job(recipe) as job:
        result = evaluate(job)
    measures = {
        "top-1": result["top1"],
        "top-5": result["top5"],
        "mean class": result["mean_class"],
    }
    measures |= result["probes"]
    names = {"rgb": "RGB", "flow": "flow", "fused": f"fused ({result['fusion']})"}
    rows = [
        [names[s], *(m[s] for m in measures.values())]
        for s in names
        if result["top1"][s] is not None
    ]
    protocol = "Split {split}, {videos} test videos, {views} views each".format(**result)
    if result["failed"]:
        protocol += f"; unusable and left out: {len(result['failed'])}"
    text = f"{protocol}\n{table([['', *measures], *rows])}\n\n{_places(result, job.run)}"
    return Reply(result, text)


def study(arguments: Namespace) -> Reply:
    recipe = recipe_of(arguments)
    from twostream.stages.study import study

    result, run = study(recipe)
    header = ["", "top-1", "spread", "difference", "from", "to", ""]
    rows = [list(row.values()) for row in result["rows"]]
    about = "On {part} videos. Differences are from {baseline}, with 95% intervals.".format(
        **result
    )
    return Reply(result, f"{table([header, *rows])}\n{about}\n\n{_places(result, run)}")


def ui(arguments: Namespace) -> Reply:
    from twostream.tracking.client import connect
    from twostream.tracking.config import TrackingConfig, redact
    from twostream.tracking.ui import runs_page, serve

    config = TrackingConfig(uri=arguments.tracking_uri)
    page = runs_page(connect(config)[1])
    if config.resolved_uri.startswith("http"):
        link = redact(config.resolved_uri).replace("***@", "").rstrip("/") + page
        return Reply({"url": link}, f"The tracking server has the UI: {link}")
    print(
        f"Open http://127.0.0.1:{arguments.port}{page} (Ctrl-C stops it)",
        file=sys.stderr,
        flush=True,
    )
    serve(config, arguments.port)


def _places(result: dict, run: "Run") -> str:
    lines = [f"{name.title():7} {result[name]}" for name in ("model", "report") if name in result]
    tracker = run.tracker
    if tracker.server.startswith("http"):
        lines.append(f"MLflow  {tracker.server.replace('***@', '').rstrip('/')}{run.page}")
    else:
        option = f" --tracking-uri {shlex.quote(tracker.server)}" if tracker.config.uri else ""
        lines.append(
            f"MLflow  run `twostream ui{option}`, then open http://127.0.0.1:5000{run.page}"
        )
    return "\n".join(lines)
