"""What a job's page and its model version's page say, written from what MLflow holds of them."""

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from twostream.inference.evaluation import MEASURE_NAMES
from twostream.redaction import redact
from twostream.tracking.registry import model_uri, versions_of
from twostream.tracking.runs import Run, write_description

if TYPE_CHECKING:
    from mlflow import MlflowClient

_STREAMS = {"fused": "fused", "rgb": "RGB", "flow": "flow"}
# Of these, a run's first is its headline: for events, for several labels, and for one label.
_HEADLINES = ("f1_50", "map", "top1")
_MOST_ERROR_CHARACTERS, _MOST_RECIPE_CHARACTERS = 1000, 2500


def headline(metrics: Mapping[str, float]) -> tuple[str | None, dict[str, float]]:
    """A run's main measure on the test samples, and its value by stream."""
    measure = next((each for each in _HEADLINES if f"test/rgb/{each}" in metrics), None)
    keys = {stream: f"test/{stream}/{measure}" for stream in _STREAMS}
    return measure, {stream: metrics[key] for stream, key in keys.items() if key in metrics}


def describe_result(run: Run, recipe_yaml: str, command: str, why_chosen: str | None) -> None:
    """`command` is the one that uses such a model."""

    def call(client: "MlflowClient", run_id: str) -> None:
        metrics = client.get_run(run_id).data.metrics
        parts = [_scores(metrics) or "This job has finished, and has tested no model."]
        for version in versions_of(client, run_id)[-1:]:
            uri = model_uri(version)
            usage = _verbatim(f"twostream {command} {uri} VIDEO")
            recipe = _verbatim(recipe_yaml, _MOST_RECIPE_CHARACTERS)
            recipe += "\n\nThe source run's `recipe.yaml` has every key."
            about = f"Use it with:\n\n{usage}\n\nIt was made by this recipe:"
            _describe_version(client, version, f"{about}\n\n{recipe}", metrics)
            parts += [f"Its model is `{uri}`:", usage]
        write_description(client, run_id, "\n\n".join(filter(None, [*parts, why_chosen])))

    run.send(call)


def describe_failure(run: Run, error: BaseException) -> None:
    what = "This job was stopped."
    if not isinstance(error, KeyboardInterrupt):
        cause = _verbatim(str(error) or type(error).__name__, _MOST_ERROR_CHARACTERS)
        what = f"This job failed:\n\n{cause}"
    run.describe(f"{what}\n\nIts finished work is saved, and the same command goes on from there.")


def _describe_version(
    client: "MlflowClient", version: Any, about: str, metrics: Mapping[str, float]
) -> None:
    """A version may be tested later than it is registered. Its text is only ever added to."""
    own = "test/fused/" if "fused" in headline(metrics)[1] else "test/rgb/"
    text = version.description or about
    scores = {key: value for key, value in metrics.items() if key.startswith(own)}
    untagged = {key: value for key, value in scores.items() if key not in version.tags}
    if untagged and not text.startswith(_scores(metrics)):
        text = f"{_scores(metrics)}\n\n{text}"
    if text != version.description:
        client.update_model_version(version.name, version.version, text)
    for key, value in untagged.items():
        client.set_model_version_tag(version.name, version.version, key, f"{value:.4f}")


def _scores(metrics: Mapping[str, float]) -> str:
    measure, by_stream = headline(metrics)
    if measure is None:
        return ""
    figures = ", ".join(f"{_STREAMS[stream]} {value:.3f}" for stream, value in by_stream.items())
    samples = "recordings" if measure == "f1_50" else "samples"
    tested = f"{metrics['test/videos']:,.0f} test {samples}"
    return f"**{MEASURE_NAMES[measure]} on {tested}: {figures}.**"


def _verbatim(text: str, most_characters: int | None = None) -> str:
    """Markdown gives no meaning to anything in an indented block, so users' text stays text."""
    # It is cut last, since half a URI no longer shows where its password is.
    return textwrap.indent(redact(text)[:most_characters], "    ")
