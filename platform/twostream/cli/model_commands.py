"""The commands that use a saved model, or its scores."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from twostream.cli.command import Commands, Reply, add_command, amount, positive, table
from twostream.errors import InputError
from twostream.storage import Location, locate

if TYPE_CHECKING:
    from twostream.inference.predictor import ClassProbability
    from twostream.stages.apply import Model
    from twostream.stages.apply.ledger import Ledger

log = logging.getLogger(__name__)

MODEL_HELP = "a folder, s3://... or models:/NAME/VERSION"
VIDEOS_HELP = "a file, a folder, an s3:// prefix, or a .txt or .csv list of paths"
_FAILURES_SHOWN = 20


def register(commands: Commands) -> None:
    parser = add_command(commands, "predict", "classify video files", predict)
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("inputs", metavar="VIDEO", nargs="+", help=VIDEOS_HELP)
    parser.add_argument("--top", type=positive, default=5, help="how many classes to give")
    parser.add_argument("--timeline", action="store_true", help="also classify each stretch")
    parser.add_argument("--window", type=amount, default=3, help="a stretch's length in seconds")
    parser.add_argument("--explain", action="store_true", help="draw Grad-CAM on both streams")
    parser.add_argument("--out", help="a .csv or .parquet file; with --explain, also a folder")
    add_worker_options(parser)

    parser = add_command(commands, "detect", "find timed events in recordings", detect)
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("inputs", metavar="VIDEO", nargs="+", help=VIDEOS_HELP)
    parser.add_argument("--out", help="a .csv or .parquet file")
    parser.add_argument("--activitynet", metavar="FILE", help="also write ActivityNet's JSON")
    parser.add_argument("--subtitles", metavar="DIR", help="also write an .srt file a video")
    parser.add_argument("--timeline", metavar="DIR", help="also draw an .svg picture a video")
    add_worker_options(parser)

    parser = add_command(commands, "fuse", "fuse saved score files", fuse)
    parser.add_argument("inputs", metavar="SCORES", nargs="+", help="Parquet or CSV files")
    weights = parser.add_mutually_exclusive_group()
    weights.add_argument("--weights", type=float, nargs="+", help="one a file; equal by default")
    weights.add_argument("--fit", metavar="SCORES", nargs="+", help="validation scores, one a file")
    parser.add_argument("--combine", choices=("logits", "probabilities"), default="logits")
    parser.add_argument("--out", help="a Parquet file for the fused scores")


def add_model_options(parser: ArgumentParser) -> None:
    parser.add_argument("--tracking-uri", help="for models:/")
    parser.add_argument("--trust-code", action="store_true", help="import the model's plug-ins")


def add_worker_options(parser: ArgumentParser) -> None:
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    parser.add_argument(
        "--stall-seconds", type=amount, default=300, help="after this long a video counts as hung"
    )
    add_model_options(parser)


def model_at(uri: str | Location, arguments: Namespace) -> "Model":
    from twostream.stages.apply import Model
    from twostream.tracking.config import TrackingConfig
    from twostream.tracking.registry import locate_model

    folder = locate_model(uri, TrackingConfig(uri=arguments.tracking_uri))
    return Model(folder, arguments.device, arguments.trust_code, arguments.stall_seconds)


def check_out_file(inputs: Sequence[str], out: str | Location | None) -> None:
    """Before any work is done, refuse an `--out` that cannot or must not be replaced."""
    if out and locate(out).is_folder():
        raise InputError(f"--out must name a file, and {out} is a folder.")
    if out and locate(out) in map(locate, inputs):
        raise InputError(f"{out} is an input, and would be lost; give --out another name.")


def predict(arguments: Namespace) -> Reply:
    from twostream.datasets.unlabelled import find_videos
    from twostream.inference.tables import is_table_name, require_table_name
    from twostream.stages.apply import apply_model
    from twostream.stages.apply.outputs import write_predictions, write_windows
    from twostream.stages.apply.tasks import Classify
    from twostream.workspace import workspace

    out = arguments.out
    if out and not arguments.explain:
        require_table_name(out)
    file, pictures = (out, None) if out and is_table_name(out) else (None, out)
    check_out_file(arguments.inputs, file)
    model = model_at(arguments.model, arguments)
    task = Classify(
        arguments.top,
        arguments.window if arguments.timeline else None,
        locate(pictures or workspace() / "explanations") if arguments.explain else None,
        str(model.folder) if arguments.explain else "",
    )
    with apply_model(model, task, find_videos(arguments.inputs), file and locate(file)) as ledger:
        if file:
            write = write_windows if arguments.timeline else write_predictions
            write(locate(file), ledger)
            if task.pictures:
                log.info("The explanations are in %s.", task.pictures)
        return _reply(ledger, arguments, file, _describe_prediction, {"top": []})


def detect(arguments: Namespace) -> Reply:
    from twostream.datasets.unlabelled import find_videos
    from twostream.inference.tables import require_table_name
    from twostream.models.card import read_card
    from twostream.stages.apply import apply_model, outputs
    from twostream.stages.apply.tasks import Detect

    if file := arguments.out:
        require_table_name(file)
    check_out_file(arguments.inputs, file)
    model, videos = model_at(arguments.model, arguments), find_videos(arguments.inputs)
    with apply_model(model, Detect(), videos, file and locate(file)) as ledger:
        if file:
            outputs.write_events(locate(file), ledger)
        if arguments.activitynet:
            outputs.write_activitynet_results(locate(arguments.activitynet), ledger)
        if arguments.subtitles:
            outputs.write_subtitles(locate(arguments.subtitles), ledger)
        if arguments.timeline:
            classes = read_card(model.folder).classes
            outputs.write_timelines(locate(arguments.timeline), ledger, classes)
        return _reply(ledger, arguments, file, _describe_events, {"events": []})


def _reply(
    ledger: "Ledger",
    arguments: Namespace,
    file: str | None,
    describe: Callable[[dict[str, Any]], str],
    if_bad: dict[str, Any],
) -> Reply:
    """The answers are read into memory only if they are to be printed."""
    results = (
        {"video": video.name} | (if_bad if "error" in value else {}) | value
        for video, value in ledger.results()
    )
    status = 2 if ledger.failed else 0
    others = (vars(arguments).get(option) for option in ("activitynet", "subtitles", "timeline"))
    written = ", ".join(each for each in (file, *others) if isinstance(each, str))
    text = "\n".join([*list_failures(ledger, locate(file)), f"Wrote {written}"]) if file else ""
    if arguments.json:
        return Reply(list(results), "", status)
    text = text or "\n".join(result.get("error") or describe(result) for result in results)
    return Reply(None, text, status)


def list_failures(ledger: "Ledger", out: Location) -> list[str]:
    """Write the bad videos beside `out`. Returns the lines that tell of them."""
    from twostream.stages.apply.outputs import write_failures

    file = write_failures(out, ledger)
    lines = [error for _, error in islice(ledger.failures(), _FAILURES_SHOWN)]
    if ledger.failed:
        lines.append(f"{ledger.failed:,} of {ledger.count:,} videos are bad; {file} lists them.")
    return lines


def _describe_prediction(result: dict[str, Any]) -> str:
    def listed(top: Sequence["ClassProbability"]) -> str:
        return ", ".join(f"{each['label']} {each['probability']:.3f}" for each in top)

    lines = [f"{result['video']}: {listed(result['top'])}"]
    if result["unknown"]:
        lines.append("  unknown: it is unlike the videos that the model was trained on")
    if "labels" in result:
        lines.append(f"  present: {listed(result['labels']) or 'none'}")
    lines += [f"  {name + ':':5} {listed(top[:1])}" for name, top in result["streams"].items()]
    for each in result.get("timeline", ()):
        stretch = "{start_seconds:7.1f} to {end_seconds:.1f} s".format(**each)
        lines.append(f"  {stretch}: {listed(each['top'][:1])}")
    if "explanation" in result:
        lines.append(f"  evidence: {result['explanation']}")
    return "\n".join(lines)


def _describe_events(result: dict[str, Any]) -> str:
    line = "  {start:8.2f} to {end:8.2f} s  {label} {score:.3f}"
    lines = [line.format(**event) for event in result["events"]] or ["  no events"]
    return "\n".join([f"{result['video']}:", *lines])


def fuse(arguments: Namespace) -> Reply:
    from twostream.inference import fuse as fusing
    from twostream.inference.score_files import write_scores

    files, combine = arguments.inputs, arguments.combine
    sources = fusing.read_aligned(files)
    weights = arguments.weights or [1 / len(files)] * len(files)
    if arguments.fit:
        weights = fusing.fit_weights(fusing.read_aligned(arguments.fit), sources[0], combine)
    fused = fusing.fuse(sources, weights, combine)
    if arguments.out:
        write_scores(locate(arguments.out), fused)
    elif fused.targets is None:
        raise InputError("No file has a `label` column to score against, so give --out.")

    shares = [weight / sum(weights) for weight in weights]
    figures = [{} if s.targets is None else s.metrics() for s in (*sources, fused)]
    result = {
        "videos": len(fused.videos),
        "weights": shares,
        "sources": figures[:-1],
        "fused": figures[-1],
    }
    rows = zip([*files, "fused"], [*shares, None], figures, strict=True)
    text = table(
        [
            ["", "weight", *figures[-1]],
            *([name, share, *each.values()] for name, share, each in rows),
        ]
    )
    return Reply(result, f"{len(fused.videos)} videos\n{text}")
