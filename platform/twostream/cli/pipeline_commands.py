"""The commands that carry out a recipe: each calls its function in `twostream.api`."""

import shlex
import textwrap
from argparse import Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import twostream
from twostream.cli.command import (
    Commands,
    Reply,
    add_command,
    add_recipe_arguments,
    first_lines,
    table,
)
from twostream.redaction import redact

if TYPE_CHECKING:
    from twostream.recipes.recipe import Recipe

Result = dict[str, Any]

_TEXT_WIDTH = 88
_HELP = """\
recipes:
  clips              classify your own clips, with frozen backbones, on a CPU or a GPU
  events             find timed events in your own long recordings
  quickstart         try classifying on generated videos, with no download
  events-quickstart  try finding events in generated recordings, with no download
  clips-large        clips with V-JEPA 2, for GPUs
  hybrid-cpu         a small model that is quick to predict with, trained on a CPU
  hybrid             DualStreamHybrid: ViT-Tiny on frames and MobileNetV2 on flow
  tsn-cpu            temporal segment networks, cut to fit a CPU
  tsn                temporal segment networks (Wang et al. 2016)
  two-stream-2014    the first two-stream network (Simonyan and Zisserman 2014)
  conv-fusion        two VGG-16 towers with fused maps (Feichtenhofer et al. 2016)
  i3d                two-stream I3D (Carreira and Zisserman 2017)
  c3d                C3D, which uses no flow (Tran et al. 2015)
  slowfast           SlowFast, which uses no flow (Feichtenhofer et al. 2019)
  squares-published  the published experiment on moving squares
  study-hybrid       for `twostream study`: the fusions of hybrid, compared
  study-flow-inputs  for `twostream study`: ways to stack flow, compared

usual keys:
  data.videos=DIR    a folder or an s3:// prefix, with a subfolder for each class
  data.splits=FILE   lists or a spreadsheet that give the labels, spans or events
  model.flow=null    use the frames alone, and compute no flow
  train.epochs=N     how long each network trains
  train.workers=N    how many GPUs or processes train together
  sweep.trials=N     how many fusions and weights are tried
  name=NAME          the name of the run and of its registered model
  output=DIR         where models and reports go, instead of twostream-work/output

`twostream recipe RECIPE > mine.yaml` writes a recipe with all of its keys."""

_EVENTS_LEGEND = """\
F1@N counts an event as found if it overlaps a true one by N% or more. Edit scores the
order of events, and the frame measures score each moment. mAP averages over overlaps."""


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
        parser.epilog, parser.formatter_class = _HELP, RawDescriptionHelpFormatter
    summary = "print a recipe with all of its keys and their meanings, ready to edit"
    parser = add_command(commands, "recipe", summary, _print_recipe)
    add_recipe_arguments(parser)
    parser.epilog, parser.formatter_class = _HELP, RawDescriptionHelpFormatter


def recipe_of(arguments: Namespace) -> "Recipe":
    from twostream.recipes.loading import load_recipe

    return load_recipe(arguments.recipe, arguments.overrides)


def _print_recipe(arguments: Namespace) -> Reply:
    from twostream.recipes.keys import written_out

    recipe = recipe_of(arguments)
    return Reply(recipe.model_dump(mode="json"), written_out(recipe))


def _carry_out(name: str, describe: Callable[[Result], str], arguments: Namespace) -> Reply:
    recipe = recipe_of(arguments)
    if vars(arguments).get("dry_run"):
        return _estimate(recipe)
    result = getattr(twostream, name)(recipe)
    text = describe(result)
    if "model" in result:
        command = "detect" if recipe.data.events else "predict"
        text += f"\nUse it  twostream {command} {shlex.quote(_short(result['model']))} VIDEO"
    return Reply(result, text)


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
    return "\n\n".join(filter(None, [chosen, *_reasons(result), _places(result)]))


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
        recordings = f"{result['videos']} test recording" + "s" * (result["videos"] != 1)
        protocol = f"Split {result['split']}, {recordings} with {result['events']} events"
    if result["failed"]:
        protocol += f"; unusable and left out: {len(result['failed'])}"
    scores = f"{protocol}\n{table([['', *measures], *rows])}"
    legend = _EVENTS_LEGEND if result["events"] is not None else ""
    return "\n\n".join(filter(None, [scores, legend, *_reasons(result), _places(result)]))


def _reasons(result: Result) -> list[str]:
    why = result["why_chosen"] and f"The sweep's choice: {result['why_chosen']}"
    return [textwrap.fill(each, _TEXT_WIDTH) for each in (why, result["flow_verdict"]) if each]


def _short(place: str) -> str:
    return place.removeprefix(f"{Path.cwd()}/")


def _study(result: Result) -> str:
    header = ["", "top-1", "spread", "difference", "from", "to", ""]
    rows = [list(row.values()) for row in result["rows"]]
    about = "On {part} videos. Differences are from {baseline}, with 95% intervals."
    return f"{table([header, *rows])}\n{about.format(**result)}\n\n{_places(result)}"


def _doctor(result: Result) -> str:
    lines = [f"{name:7} {finding}" for name, finding in result.items()]
    return "\n".join([*lines, "Nothing stands in this job's way."])


def _places(result: Result) -> str:
    from twostream.tracking.config import TRAINING_VIEW, TrackingConfig

    lines = [f"{name.title():7} {result[name]}" for name in ("model", "report") if name in result]
    server, page = result["tracking_uri"], result["run_page"] + TRAINING_VIEW
    if server.startswith("http"):
        lines.append(f"MLflow  {server.replace('***@', '').rstrip('/')}{page}")
    else:
        is_default = server == redact(TrackingConfig().resolved_uri)
        option = "" if is_default else f" --tracking-uri {shlex.quote(server)}"
        lines.append(f"MLflow  run `twostream ui{option}`, then open http://127.0.0.1:5000{page}")
    return "\n".join(lines)
