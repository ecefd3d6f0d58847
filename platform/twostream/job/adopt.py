"""Settings that a recipe takes over from the saved model, video model or store that it names."""

from twostream.errors import InputError
from twostream.models.backbones import hub
from twostream.models.card import read_card
from twostream.recipes.recipe import Recipe
from twostream.storage import locate
from twostream.store.reader import Store, is_store
from twostream.tracking.registry import locate_model


def adopt(recipe: Recipe) -> Recipe:
    with_model = _adopt_saved_model if recipe.evaluate.model else _adopt_video_models
    return adopt_store(with_model(recipe))


def _adopt_saved_model(recipe: Recipe) -> Recipe:
    """With `evaluate.model`, the videos must be prepared as that model's were."""
    folder = locate_model(recipe.evaluate.model or "", recipe.tracking)
    card = read_card(folder)
    if not recipe.evaluate.trust_code:
        card.refuse_foreign_code("set evaluate.trust_code=true")
    settings = {f"data.{key}": value for key, value in card.frames}
    if flow := card.flow_config(folder):
        settings |= {"flow.method": flow.method, "flow.weights": flow.weights}
    settings |= {"flow.step": card.flow_step, "train.optimiser": "adamw"}  # Nothing is trained.
    return recipe.override(
        settings | {"model": card.model.model_dump(), "evaluate.model": str(folder)}
    )


def _adopt_video_models(recipe: Recipe) -> Recipe:
    settings = {
        f"model.{name}.{key}": value
        for name, stream in recipe.model.streams.items()
        for key, value in hub.describe(stream, f"model.{name}").items()
    }
    return recipe.override(settings) if settings else recipe


def adopt_store(recipe: Recipe) -> Recipe:
    """`data.videos` may name a store, when the videos themselves are not at hand."""
    if not (recipe.data.videos and is_store(locate(recipe.data.videos))):
        if recipe.flow.imported:
            raise InputError("flow.imported needs data.videos to name an imported store.")
        return recipe
    store = Store(locate(recipe.data.videos))
    given = recipe.data.model_fields_set
    settings = {f"data.{key}": value for key, value in store.frame_config if key not in given}
    for source in recipe.model.sources:
        if source != "frames":
            found = store.flow_layer(recipe.flow.method, source).flow or {}
            settings["flow.imported"] = found.get("imported", False)
    return recipe.override(settings | {"store": str(store.root)})
