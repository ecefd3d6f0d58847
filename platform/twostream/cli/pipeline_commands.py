"""The commands that carry out a recipe: each calls its function in `twostream.api`."""

import shlex
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import twostream
from twostream.cli.command import (
    Commands,
    Reply,
    add_command,
    add_recipe_arguments,
    first_lines,
    positive,
    table,
)
from twostream.redaction import redact

if TYPE_CHECKING:
    from twostream.recipes.recipe import Recipe

Result = dict[str, Any]


def register(commands: Commands) -> None:
    for name, summary, describe in (
        ("run", "extract, train, sweep and evaluate; finished work is skipped", _evaluation),
        ("extract", "decode the videos and compute their flow, into the store", _extraction),
        ("train", "train both streams", _places),
        ("sweep", "search fusions and stream weights on held-out training videos", _sweep),
        ("evaluate", "score the test videos and write the report", _evaluation),
        ("study", "compare a recipe's variants over seeds and splits", _study),
        ("doctor", "check that a recipe's storage, MLflow, nodes and resources are there", _doctor),
    ):
        parser = add_command(commands, name, summary, partial(_carry_out, name, describe))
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

    return load_recipe(arguments.recipe, arguments.overrides)


def ui(arguments: Namespace) -> Reply:
    from twostream.tracking.config import TrackingConfig
    from twostream.tracking.ui import open_ui

    link = open_ui(TrackingConfig(uri=arguments.tracking_uri), arguments.port)
    return Reply({"url": link}, f"The tracking server has the UI: {link}")


def _carry_out(name: str, describe: Callable[[Result], str], arguments: Namespace) -> Reply:
    recipe = recipe_of(arguments)
    if vars(arguments).get("dry_run"):
        return _estimate(recipe)
    result = getattr(twostream, name)(recipe)
    return Reply(result, describe(result))


def _estimate(recipe: "Recipe") -> Reply:
    from twostream.extraction.estimate import estimate
    from twostream.job.job import Job

    job = Job(recipe, tracked=False)
    dataset, catalog = job.dataset, job.dataset.catalog
    flow = job.recipe.flow if dataset.flow_layers else None
    found = estimate(
        catalog.root, catalog.files, dataset.store, dataset.config.frames, dataset.layers, flow
    )
    return Reply(found.summary(), str(found))


def _extraction(result: Result) -> str:
    counts = "{videos} videos in {store}: {computed} computed, {reused} reused".format(**result)
    failures = ["Set aside {video}: {reason}".format(**each) for each in result["failed"]]
    return "\n".join([counts, *first_lines(failures)])


def _sweep(result: Result) -> str:
    chosen = f"Chose {result['best']['fusion']} from {result['trials']} trials."
    return "\n\n".join(filter(None, [chosen, result.get("flow_verdict"), _places(result)]))


def _evaluation(result: Result) -> str:
    from twostream.inference.evaluation import MEASURE_NAMES

    measures = {title: result[key] for key, title in MEASURE_NAMES.items() if key in result}
    measures |= result["probes"]
    names = {"rgb": "RGB", "flow": "flow", "fused": f"fused ({result['fusion']})"}
    rows = [
        [title, *(measure[stream] for measure in measures.values())]
        for stream, title in names.items()
        if any(measure[stream] is not None for measure in measures.values())
    ]
    protocol = "Split {split}, {videos} test samples, {views} views each".format(**result)
    if result["events"] is not None:
        protocol = "Split {split}, {videos} test recordings with {events} events".format(**result)
    if result["failed"]:
        protocol += f"; unusable and left out: {len(result['failed'])}"
    scores = f"{protocol}\n{table([['', *measures], *rows])}"
    return "\n\n".join(filter(None, [scores, result["flow_verdict"], _places(result)]))


def _study(result: Result) -> str:
    header = ["", "top-1", "spread", "difference", "from", "to", ""]
    rows = [list(row.values()) for row in result["rows"]]
    about = "On {part} videos. Differences are from {baseline}, with 95% intervals."
    return f"{table([header, *rows])}\n{about.format(**result)}\n\n{_places(result)}"


def _doctor(result: Result) -> str:
    lines = [f"{name:7} {finding}" for name, finding in result.items()]
    return "\n".join([*lines, "Nothing stands in this job's way."])


def _places(result: Result) -> str:
    from twostream.tracking.config import TrackingConfig

    lines = [f"{name.title():7} {result[name]}" for name in ("model", "report") if name in result]
    server, page = result["tracking_uri"], result["run_page"]
    if server.startswith("http"):
        lines.append(f"MLflow  {server.replace('***@', '').rstrip('/')}{page}")
    else:
        is_default = server == redact(TrackingConfig().resolved_uri)
        option = "" if is_default else f" --tracking-uri {shlex.quote(server)}"
        lines.append(f"MLflow  run `twostream ui{option}`, then open http://127.0.0.1:5000{page}")
    return "\n".join(lines)
