"""The commands that use a saved model, or its scores."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from twostream.cli.command import Commands, Reply, add_command, amount, first_lines, positive, table
from twostream.errors import InputError

if TYPE_CHECKING:
    from twostream.inference.predictor import ClassProbability, Prediction, Predictor

MODEL_HELP = "a folder, s3://... or models:/NAME/VERSION"


def register(commands: Commands) -> None:
    parser = add_command(commands, "predict", "classify video files", predict)
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("inputs", metavar="VIDEO", nargs="+", help="files, or folders of them")
    parser.add_argument("--top", type=positive, default=5, help="how many classes to give")
    parser.add_argument("--timeline", action="store_true", help="also classify each stretch")
    parser.add_argument("--window", type=amount, default=3, help="a stretch's length in seconds")
    parser.add_argument("--explain", action="store_true", help="draw Grad-CAM on both streams")
    parser.add_argument("--out", help="a .csv or .parquet file; with --explain, also a folder")
    parser.add_argument("--device", choices=("cpu", "cuda"))
    add_model_options(parser)

    parser = add_command(commands, "detect", "find timed events in recordings", detect)
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("inputs", metavar="VIDEO", nargs="+", help="files, or folders of them")
    parser.add_argument("--out", help="a .csv or .parquet file")
    parser.add_argument("--device", choices=("cpu", "cuda"))
    add_model_options(parser)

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


def predict(arguments: Namespace) -> Reply:
    from twostream.inference.tables import is_table_name, require_table_name

    out = arguments.out
    if out and not arguments.explain:
        require_table_name(out)
    table_file, pictures = (out, None) if out and is_table_name(out) else (None, out)
    videos = _video_files(arguments.inputs)
    from twostream.inference.predictor import Predictor
    from twostream.tracking.config import TrackingConfig
    from twostream.tracking.registry import locate_model
    from twostream.video.errors import VideoError

    folder = locate_model(arguments.model, TrackingConfig(uri=arguments.tracking_uri))
    predictor = Predictor(folder, arguments.device, arguments.trust_code)
    results: list[Any] = []
    for video in videos:
        try:
            results.append(_predict_one(predictor, video, arguments, pictures))
        except VideoError as error:
            if len(videos) == 1:
                raise
            results.append({"video": video, "top": [], "error": str(error)})
    status = 2 if any("error" in result for result in results) else 0
    if table_file:
        _write_predictions(table_file, results)
        errors = [result["error"] for result in results if "error" in result]
        return Reply(results, "\n".join([*first_lines(errors), f"Wrote {table_file}"]), status)
    return Reply(results, "\n".join(map(_describe, results)), status)


def _write_predictions(file: str, results: Sequence[dict[str, Any]]) -> None:
    """A row for each video's likeliest class or, with several labels, for each that is present."""
    from twostream.inference.tables import PREDICTION_COLUMNS, write_table
    from twostream.storage import locate

    rows = [
        (result["video"], each.get("label"), each.get("probability"), result.get("unknown"))
        for result in results
        for each in result.get("labels", result["top"][:1]) or [{}]
    ]
    write_table(locate(file), PREDICTION_COLUMNS, rows)


def detect(arguments: Namespace) -> Reply:
    from twostream.inference.detector import Detector
    from twostream.inference.tables import EVENT_COLUMNS, require_table_name, write_table
    from twostream.storage import locate
    from twostream.tracking.config import TrackingConfig
    from twostream.tracking.registry import locate_model

    if arguments.out:
        require_table_name(arguments.out)
    videos = _video_files(arguments.inputs)
    folder = locate_model(arguments.model, TrackingConfig(uri=arguments.tracking_uri))
    detector = Detector(folder, arguments.device, arguments.trust_code)
    results: list[Any] = [{"video": video, "events": detector.detect(video)} for video in videos]
    rows = [(each["video"], *event.values()) for each in results for event in each["events"]]
    if arguments.out:
        write_table(locate(arguments.out), EVENT_COLUMNS, rows)
        return Reply(results, f"Wrote {arguments.out}")
    return Reply(results, table([EVENT_COLUMNS.names, *rows]))


def _video_files(inputs: Sequence[str]) -> list[str]:
    from twostream.datasets.files import not_found, videos_under
    from twostream.storage import locate

    files = []
    for name in inputs:
        if locate(name).is_file():
            files.append(name)
            continue
        if not locate(name).is_folder():
            raise not_found("VIDEO", locate(name))
        if not (inside := videos_under(locate(name))):
            raise InputError(f"There are no video files in {name}.")
        files += [f"{name.rstrip('/')}/{path}".rstrip("/") for path in inside]
    return files


def _predict_one(
    predictor: "Predictor", video: str, arguments: Namespace, pictures: str | None
) -> "Prediction":
    prediction = predictor.predict(video, arguments.top)
    if arguments.timeline:
        prediction["timeline"] = predictor.timeline(video, arguments.window, arguments.top)
    if arguments.explain:
        from twostream.config import fingerprint
        from twostream.storage import locate
        from twostream.workspace import workspace

        source = locate(video)
        name = f"{source.name[:100]}-{fingerprint(str(source), str(predictor.folder))[:6]}.png"
        file = locate(pictures or workspace() / "explanations") / name
        file.write_bytes(predictor.explain(video, prediction["top"][0]["label"]))
        prediction["explanation"] = str(file)
    return prediction


def _describe(result: dict[str, Any]) -> str:
    def listed(top: Sequence["ClassProbability"]) -> str:
        return ", ".join(f"{each['label']} {each['probability']:.3f}" for each in top)

    if "error" in result:
        return result["error"]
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


def fuse(arguments: Namespace) -> Reply:
    from twostream.inference import fuse as fusing
    from twostream.inference.score_files import write_scores
    from twostream.storage import locate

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
