"""Settings that a recipe takes over from a store or a saved model that it names."""

from twostream.errors import InputError
from twostream.models.card import read_card
from twostream.recipes.recipe import Recipe
from twostream.storage import locate
from twostream.store.layers import Layer
from twostream.store.reader import Store, is_store
from twostream.tracking.registry import locate_model


def adopt_saved_model(recipe: Recipe) -> Recipe:
    """With `evaluate.model`, the videos must be prepared as that model's were."""
    if recipe.evaluate.model is None:
        return recipe
    folder = locate_model(recipe.evaluate.model, recipe.tracking)
    card = read_card(folder)
    settings = {f"data.{key}": value for key, value in card.frames}
    if flow := card.flow_config(folder):
        settings |= {"flow.method": flow.method, "flow.weights": flow.weights}
    return recipe.override(
        settings | {"model": card.model.model_dump(), "evaluate.model": str(folder)}
    )


def adopt_store(recipe: Recipe) -> Recipe:
    """`data.videos` may name a store, when the videos themselves are not at hand."""
    if not (recipe.data.videos and is_store(locate(recipe.data.videos))):
        if recipe.flow.imported:
            raise InputError("flow.imported needs data.videos to name an imported store.")
        return recipe
    store = Store(locate(recipe.data.videos))
    given = recipe.data.model_fields_set
    own = {f"data.{key}": value for key, value in store.frame_config if key not in given}
    recipe = recipe.override(own | {"store": str(store.root)})
    for source in recipe.model.sources:
        if source == "frames":
            continue
        found = store.flow_layer(recipe.flow.method, source).flow or {}
        recipe = recipe.override({"flow.imported": found.get("imported", False)})
        layer = Layer.of_flow(dict(recipe.flow.identity()), source)
        if lacking := [video for video in store.ids if not store.holds(layer, video)]:
            raise InputError(
                f"The store lacks {layer.name} for {lacking[0]!r}, and only the video can give it."
            )
    return recipe
