"""A saved model with random weights, and many copies of a few clips, for jobs on a cluster."""

from concurrent.futures import ThreadPoolExecutor

from twostream.models.card import ModelCard
from twostream.models.saved import save_model
from twostream.models.two_stream import blank_model
from twostream.recipes.recipe import Recipe
from twostream.storage import locate
from twostream.training.hardware import seeded


def save_untrained(folder, settings, overrides):
    recipe = Recipe.build(settings, overrides)
    card = ModelCard(
        classes=("a", "b", "c"),
        model=recipe.model,
        frames=recipe.data.frames,
        flow=recipe.flow,
        flow_identity=dict(recipe.flow.identity()),
        flow_step=recipe.model.flow_step,
        views=recipe.evaluate.views,
        trained_groups=(),
    )
    with seeded(0):
        weights = blank_model(recipe.model, len(card.classes)).state_dict()
        for name, tensor in weights.items():
            if ".head." in name:  # A new head is too quiet to tell videos apart.
                tensor.normal_(std=tensor.shape[-1] ** -0.5)
    save_model(locate(folder), card, weights, {})
    return folder


def upload(clips, count, prefix):
    """Copy number n is of clip n modulo their number. Returns the copies' URIs, sorted."""
    contents = [clip.read_bytes() for clip in clips]
    files = [prefix / f"{number:06}{clips[0].suffix}" for number in range(count)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: files[n].write_bytes(contents[n % len(clips)]), range(count)))
    return list(map(str, files))
