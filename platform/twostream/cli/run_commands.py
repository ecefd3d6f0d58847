"""The commands that look at what earlier jobs did."""

from argparse import Namespace
from typing import Any

from twostream.cli.command import Commands, Reply, add_command, first_lines, positive, table

_MOST_ERROR_CHARACTERS = 60


def register(commands: Commands) -> None:
    listing = add_command(commands, "runs", "list this folder's runs, scores and models", runs)
    serving = add_command(commands, "ui", "serve the MLflow UI on these runs", ui)
    serving.add_argument("--port", type=positive, default=5000)
    for parser in (listing, serving):
        parser.add_argument("--tracking-uri", help="by default, where a recipe without one logs")


def runs(arguments: Namespace) -> Reply:
    from twostream.tracking.config import TrackingConfig
    from twostream.tracking.listing import list_runs

    if not (found := list_runs(TrackingConfig(uri=arguments.tracking_uri))):
        return Reply(found, "There are no runs yet.")
    header = ["Started", "Name", "Status", "Test", "fused", "RGB", "flow", "Model"]
    rows = table([header, *map(_row, found)], text_columns=(0, 1, 2, 3, 7)).splitlines()
    return Reply(found, "\n".join([rows[0], *first_lines(rows[1:])]))


def ui(arguments: Namespace) -> Reply:
    from twostream.tracking.config import TrackingConfig
    from twostream.tracking.ui import open_ui

    link = open_ui(TrackingConfig(uri=arguments.tracking_uri), arguments.port)
    return Reply({"url": link}, f"The tracking server has the UI: {link}")


def _row(run: dict[str, Any]) -> list[object]:
    from twostream.inference.evaluation import MEASURE_NAMES

    error = " ".join((run["error"] or "").split())
    if len(error) > _MOST_ERROR_CHARACTERS:
        error = f"{error[:_MOST_ERROR_CHARACTERS]}..."
    return [
        run["started"][:16].replace("T", " "),
        run["name"],
        run["status"],
        MEASURE_NAMES.get(run["measure"]),
        *map(run["scores"].get, ("fused", "rgb", "flow")),
        run["model"] or (f"({error})" if error else None),
    ]
