"""A recipe's videos, or a store's, as an MMAction2 tree."""

import logging
from collections.abc import Sequence

from twostream.exchange.rawframes_export import export_rawframes
from twostream.job.job import Job
from twostream.recipes.loading import load_recipe, parse_overrides
from twostream.recipes.recipe import Recipe
from twostream.stages.extract import extract
from twostream.storage import Location, locate
from twostream.store.reader import Store, is_store

log = logging.getLogger(__name__)


def export_tree(source: str, arguments: Sequence[str], out: Location, bound: float) -> int:
    if is_store(locate(source)):
        layers = Store(locate(source)).flow_layers
        methods = {layer.flow["method"] for layer in layers if layer.flow}
        held: dict = {} if methods else {"model.flow": None}
        if len(methods) == 1:
            held = {
                "flow.method": methods.pop(),
                "model.flow.stride": min(each.step for each in layers),
            }
        recipe = Recipe.build({"data": {"videos": source}}, held | parse_overrides(arguments))
    else:  # Other tools expect a field for every pair of frames.
        recipe = load_recipe(source, ["flow.step=1", *arguments])
    with Job(recipe, trains=False) as job:
        data = extract(job)
    layer = data.dataset.flow_layers.get("forward")
    if layer and layer.step > 1:
        log.warning("The store has one field for every %d frames, so each is repeated.", layer.step)
    return export_rawframes(data.clips.store, layer, data.usable, out, bound)
