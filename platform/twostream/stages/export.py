"""A recipe's videos, or a store's, as an MMAction2 tree."""

from collections.abc import Sequence

from twostream.exchange.rawframes_export import export_rawframes
from twostream.recipes.loading import load_recipe, parse_overrides
from twostream.recipes.recipe import Recipe
from twostream.stages.adopt import adopt_store
from twostream.stages.extract import extract
from twostream.stages.job import Job
from twostream.storage import Location, locate
from twostream.store.reader import Store, is_store


def export_tree(source: str, arguments: Sequence[str], out: Location, bound: float) -> int:
    if is_store(locate(source)):
        methods = [
            layer.flow["method"] for layer in Store(locate(source)).flow_layers if layer.flow
        ]
        held = {"flow.method": methods[0]} if len(set(methods)) == 1 else {}
        held |= {} if methods else {"model.flow": None}
        recipe = Recipe.build({"data": {"videos": source}}, held | parse_overrides(arguments))
    else:
        recipe = load_recipe(source, arguments)
    with Job(adopt_store(recipe), trains=False) as job:
        data = extract(job)
    store, layer = Store(data.corpus.store), job.flow_layers.get("forward")
    return export_rawframes(store, layer, data.usable, out, bound)
