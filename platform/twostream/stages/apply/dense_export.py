"""Dense features of any videos, from a saved model or from a recipe's pretrained streams."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa

from twostream.datasets.catalog import Catalog
from twostream.datasets.files import is_clutter
from twostream.errors import InputError
from twostream.exchange.dense_layouts import Layout, Recording
from twostream.inference.tables import write_table
from twostream.job.adopt import adopt
from twostream.models.card import ModelCard
from twostream.recipes.recipe import Recipe
from twostream.stages.apply.ledger import Ledger
from twostream.storage import Location, locate
from twostream.tracking.registry import locate_model

_MARKER = ".twostream-export"


def claim_folder(folder: Location) -> None:
    """An export replaces and deletes files with common names, so it needs a folder of its own."""
    if (marker := folder / _MARKER).is_file():
        return
    if other := next((each.path for each in folder.walk() if not is_clutter(each.path)), None):
        raise InputError(
            f"{folder} has other files, such as {other}, which the export might replace; "
            "give --out a new or empty folder."
        )
    marker.write_bytes(b"")


def describe_features(
    layout: Layout, ledger: Ledger, index: Location, folder: str, labels: Catalog | None
) -> None:
    """`index` gets each ID's video. `labels` are those of the videos under `folder`."""
    annotations = labels.annotations if labels else {}
    # A recording that is split in time has been trained on, so it cannot be tested on whole.
    subsets = labels.subsets.items() if labels else ()
    subset_of = {s.video: subset for subset, samples in reversed(list(subsets)) for s in samples}

    def recordings() -> Iterator[Recording]:
        for video, value in ledger.good_results():
            recording = Recording(video.id, **value)
            if (path := video.name.removeprefix(f"{folder.rstrip('/')}/")) in subset_of:
                recording = recording._replace(subset=subset_of[path], annotation=annotations[path])
            yield recording

    rows = ((video.id, video.name) for video, _ in ledger.good_results())
    write_table(index, pa.schema({"id": pa.string(), "video": pa.string()}), rows)
    layout.describe(recordings, labels.classes if labels else ())


@contextmanager
def pretrained_streams(recipe: Recipe) -> Iterator[Location]:
    """A temporary model of events that has the recipe's starting weights, and no classes."""
    from twostream.models.saved import save_model
    from twostream.models.tensor_files import Weights
    from twostream.training.networks import starting_stream

    recipe = adopt(recipe)
    find = partial(locate_model, config=recipe.tracking)
    weights: Weights = {}
    for name, config in recipe.model.streams.items():
        stream, _ = starting_stream(name, config, recipe.seed, find)
        weights |= stream.backbone.state_dict(prefix=f"streams.{name}.backbone.")
        weights |= stream.intake.state_dict(prefix=f"streams.{name}.intake.")
    has_flow = recipe.model.sources != ["frames"]
    card = ModelCard(
        classes=(),
        model=recipe.model.averaging(),
        frames=recipe.data.frames,
        fps=recipe.data.fps,
        flow=recipe.flow.model_copy(update={"device": "auto"}) if has_flow else None,
        flow_identity=dict(recipe.flow.identity()) if has_flow else None,
        flow_step=recipe.flow.step or recipe.model.flow_step,
        views=recipe.evaluate.views,
        precision=recipe.train.precision,
        events=recipe.events,
        trained_groups=(),
    )
    with tempfile.TemporaryDirectory() as folder:
        save_model(locate(folder), card, weights, {})
        yield locate(folder)
