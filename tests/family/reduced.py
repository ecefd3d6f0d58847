"""Any recipe, cut down to run in seconds and without a download. Its design stays."""

from twostream.recipes.loading import load_recipe, shipped_recipes

RECIPES = sorted(shipped_recipes())
CLASSIFIERS = [name for name in RECIPES if not load_recipe(name).data.events]
_SMALLEST = {"cnn_m": 48}  # pixels; the other backbones take 32


def smaller_streams(recipe):
    """Overrides by dotted key."""
    overrides = {}
    for name, stream in recipe.model.streams.items():
        has_network = getattr(stream, "network", None) is not None
        overrides |= {
            f"model.{name}.weights": "scratch",
            f"model.{name}.size": 128 if has_network else _SMALLEST.get(stream.backbone, 32),
            f"model.{name}.length": min(stream.length, 4),
            f"model.{name}.dropout": min(stream.dropout, 0.1),
        }
        if stream.backbone.startswith("transformers:"):  # Even its architecture is a download.
            overrides[f"model.{name}.backbone"] = "test_resnet"
            overrides[f"model.{name}.spread"] = True  # as a video model's own files set it
        if has_network:
            overrides["model.flow.network.weights"] = "scratch"
    return overrides | {"model.segments": min(recipe.model.segments, 2)}


def distinct_models():
    """The model of each recipe and of each of its study's variants, by name and without repeats."""
    names = {}
    for name in RECIPES:
        recipe = load_recipe(name)
        for variant, overrides in {"": {}, **recipe.study.variants}.items():
            varied = recipe.override(overrides)
            model = varied.override(smaller_streams(varied)).model
            names.setdefault(model, f"{name} {variant}".strip())
    return {name: model for model, name in names.items()}
