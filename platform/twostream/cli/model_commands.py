"""The commands that use a saved model, or its scores."""

from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from twostream.cli.command import Commands, Reply, add_command, amount, positive, table
from twostream.errors import InputError

if TYPE_CHECKING:
    from twostream.inference.predictor import Guess, Prediction, Predictor

MODEL_HELP = "a folder, s3://... or models:/NAME/VERSION"


def register(commands: Commands) -> None:
    parser = add_command(commands, "predict", "classify video files", predict)
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("inputs", metavar="VIDEO", nargs="+", help="files, or folders of them")
    parser.add_argument("--top", type=positive, default=5, help="how many classes to give")
    parser.add_argument("--timeline", action="store_true", help="also classify each stretch")
    parser.add_argument("--window", type=amount, default=3, help="a stretch's length in seconds")
    parser.add_argument("--explain", action="store_true", help="draw Grad-CAM on both streams")
    parser.add_argument("--out", help="the folder for those pictures")
    parser.add_argument("--device", choices=("cpu", "cuda"))
    parser.add_argument("--tracking-uri", help="for models:/")

    parser = add_command(commands, "fuse", "fuse saved score files", fuse)
    parser.add_argument("inputs", metavar="SCORES", nargs="+", help="Parquet or CSV files")
    weights = parser.add_mutually_exclusive_group()
    weights.add_argument("--weights", type=float, nargs="+", help="one a file; equal by default")
    weights.add_argument("--fit", metavar="SCORES", nargs="+", help="validation scores, one a file")
    parser.add_argument("--combine", choices=("logits", "probabilities"), default="logits")
    parser.add_argument("--out", help="a Parquet file for the fused scores")


def predict(arguments: Namespace) -> Reply:
    videos = _video_files(arguments.inputs)
    from twostream.loading import load_model
    from twostream.video.errors import VideoError

    predictor = load_model(arguments.model, arguments.device, arguments.tracking_uri)
    results: list[Any] = []
    for video in videos:
        try:
            results.append(_predict_one(predictor, video, arguments))
        except VideoError as error:
            if len(videos) == 1:
                raise
            results.append({"video": video, "top": [], "error": str(error)})
    status = 2 if any("error" in result for result in results) else 0
    return Reply(results, "\n".join(map(_describe, results)), status)


def _video_files(inputs: Sequence[str]) -> list[str]:
    from twostream.datasets.files import has_video_extension, is_clutter, not_found
    from twostream.storage import locate

    files = []
    for name in inputs:
        if locate(name).is_file():
            files.append(name)
            continue
        if not locate(name).is_folder():
            raise not_found("VIDEO", locate(name))
        paths = sorted(entry.path for entry in locate(name).walk())
        inside = [path for path in paths if has_video_extension(path) and not is_clutter(path)]
        if not inside:
            raise InputError(f"There are no video files in {name}.")
        files += [f"{name.rstrip('/')}/{path}" for path in inside]
    return files


def _predict_one(predictor: "Predictor", video: str, arguments: Namespace) -> "Prediction":
    prediction = predictor.predict(video, arguments.top)
    if arguments.timeline:
        prediction["timeline"] = predictor.timeline(video, arguments.window, arguments.top)
    if arguments.explain:
        from twostream.config import fingerprint
        from twostream.storage import locate
        from twostream.workspace import workspace

        source = locate(video)
        name = f"{source.name[:100]}-{fingerprint(str(source), str(predictor.folder))[:6]}.png"
        file = locate(arguments.out or workspace() / "explanations") / name
        file.write_bytes(predictor.explain(video, prediction["top"][0]["label"]))
        prediction["explanation"] = str(file)
    return prediction


def _describe(result: dict[str, Any]) -> str:
    def guesses(top: Sequence["Guess"]) -> str:
        return ", ".join(f"{each['label']} {each['probability']:.3f}" for each in top)

    if "error" in result:
        return result["error"]
    lines = [f"{result['video']}: {guesses(result['top'])}"]
    lines += [f"  {name + ':':5} {guesses(top[:1])}" for name, top in result["streams"].items()]
    for each in result.get("timeline", ()):
        stretch = "{start_seconds:7.1f} to {end_seconds:.1f} s".format(**each)
        lines.append(f"  {stretch}: {guesses(each['top'][:1])}")
    if "explanation" in result:
        lines.append(f"  evidence: {result['explanation']}")
    return "\n".join(lines)


def fuse(arguments: Namespace) -> Reply:
    from twostream.inference import fuse as fusing
    from twostream.inference.score_files import write_scores
    from twostream.storage import locate
    from twostream.training.metrics import accuracies

    files, combine = arguments.inputs, arguments.combine
    sources = fusing.read_aligned(files)
    weights = arguments.weights or [1 / len(files)] * len(files)
    if arguments.fit:
        weights = fusing.fit_weights(fusing.read_aligned(arguments.fit), sources[0], combine)
    fused = fusing.fuse(sources, weights, combine)
    if arguments.out:
        write_scores(locate(arguments.out), fused)
    elif fused.labels is None:
        raise InputError("No file has a `label` column to score against, so give --out.")

    shares = [weight / sum(weights) for weight in weights]
    figures = [
        {} if s.labels is None else accuracies(s.values, s.labels) for s in (*sources, fused)
    ]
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
