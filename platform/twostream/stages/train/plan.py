"""Trying a recipe's networks before any other work, and saving the weights that they start from."""

import hashlib
import logging
from dataclasses import dataclass
from functools import partial

from twostream import progress
from twostream.errors import InputError
from twostream.job.job import Job, StepKind
from twostream.models.card import WEIGHTS_FILE, ModelCard, read_card
from twostream.models.stream_config import NAMED_WEIGHTS, FlowStreamConfig
from twostream.recipes.recipe import Recipe
from twostream.sampling.config import ViewsConfig
from twostream.search.space import Space
from twostream.storage import Location
from twostream.tracking.registry import locate_model
from twostream.training.task import WeightFiles

log = logging.getLogger(__name__)

INITIAL = StepKind("initial", "initial", "networks.json", version=1)
_MOST_FROZEN_VIEWS = 16


@dataclass(frozen=True)
class ModelPlan:
    folder: Location
    backbones: dict[str, Location]  # each stream's starting weights, named by their content
    networks: dict[str, dict]  # the identity of each stream's network and starting weights
    space: Space
    token_fusions: list[str]  # those of the space that need the streams' tokens

    def initial_weights(self, stream: str) -> WeightFiles:
        intake = self.folder / f"{stream}.safetensors"
        return [(f"{stream}.backbone.", self.backbones[stream]), (f"{stream}.intake.", intake)]


def plan_model(job: Job) -> ModelPlan:
    """Workers start from the weights saved here, so they need no hub."""
    recipe, catalog = job.recipe, job.dataset.catalog
    for card in parent_cards(job):
        card.refuse_seen(catalog.test, catalog.classes)
    space = recipe.search_space()
    candidates = [recipe.override({"model.fusion": fusion}).model for fusion in space.by_fusion]
    networks = {name: _network_identity(job, name) for name in recipe.model.streams}
    step = job.step(
        INITIAL,
        {
            "networks": networks,
            "seed": recipe.seed,
            "candidates": [each.changed(without=("rgb", "flow")) for each in candidates],
            "code": job.code_of(*space.by_fusion),
        },
    )
    file, backbones = step.folder / INITIAL.last_file, step.folder.parent / "backbones"
    if not (
        step.is_done
        and all((backbones / n).is_file() for n in file.read_json()["backbones"].values())
    ):
        job.expect_work()
        with progress.busy("loading the backbones"):
            from twostream.training.networks import try_networks

            find = partial(locate_model, config=recipe.tracking)
            file.write_json(try_networks(candidates, recipe.seed, find, step.folder, backbones))
    found = file.read_json()
    token_fusions = found["token_fusions"] if _caches_fusion_features(recipe) else []
    if token_fusions and not _tokens_fit(
        job, found["token_bytes"], recipe.model.fusion or recipe.sweep.space
    ):
        log.warning(
            "sweep: leaving out %s, whose tokens would exceed train.token_gb", token_fusions[0]
        )
        kept = {f: keys for f, keys in space.by_fusion.items() if f not in token_fusions}
        space, token_fusions = Space(kept, space.trials), []
    attentive = {
        name: size
        for name, size in found["token_bytes"].items()
        if recipe.is_frozen(name) and recipe.model.streams[name].head == "attentive"
    }
    _tokens_fit(job, attentive, must=True)
    files = {name: backbones / each for name, each in found["backbones"].items()}
    return ModelPlan(step.folder, files, networks, space, token_fusions)


def feature_views(recipe: Recipe) -> ViewsConfig:
    """The views that are cached of each sample.

    A frozen backbone gets the test views, unless they are very many, so one cache serves all.
    """
    views = recipe.evaluate.views
    if any(map(recipe.is_frozen, recipe.model.streams)) and views.count <= _MOST_FROZEN_VIEWS:
        return views
    return ViewsConfig(positions=recipe.sweep.views, scale=views.scale)


def parent_cards(job: Job) -> list[ModelCard]:
    """Of the saved models that the streams start from."""
    places = (place for name in job.recipe.model.streams for place in _starting_places(job, name))
    return [read_card(place) for place in places if place.is_folder()]


def weights_digest(place: Location) -> str | None:
    """Of a weights file, or of a saved model, whose frozen files are named by their content."""
    frozen = sorted(read_card(place).frozen.items()) if place.is_folder() else []
    file = place / WEIGHTS_FILE if place.is_folder() else place
    return (
        hashlib.sha256(file.read_bytes() + str(frozen).encode()).hexdigest()
        if file.is_file()
        else None
    )


def _network_identity(job: Job, stream: str) -> dict:
    """It holds the content of weights and code, and never the path to them."""
    config = job.recipe.model.streams[stream]
    identity = config.changed()
    for settings in (identity, identity.get("network", {})):
        if settings.get("weights", "imagenet") not in NAMED_WEIGHTS:
            settings["weights"] = weights_digest(
                locate_model(settings["weights"], job.recipe.tracking)
            )
    if "config" in (config.architecture or {}):  # A folder's model is known by its architecture.
        del identity["backbone"]
    return identity | ({"code": code} if (code := job.code_of(config.backbone)) else {})


def _starting_places(job: Job, stream: str) -> list[Location]:
    config = job.recipe.model.streams[stream]
    named = [config.weights]
    if isinstance(config, FlowStreamConfig) and config.network:
        named.append(config.network.weights)
    return [locate_model(uri, job.recipe.tracking) for uri in named if uri not in NAMED_WEIGHTS]


def _caches_fusion_features(recipe: Recipe) -> bool:
    return recipe.sweep.mode == "cached" and not recipe.model.is_joint


def _tokens_fit(job: Job, bytes_a_view: dict[str, int], must: object) -> bool:
    """Whether the cached tokens of these streams stay within the bound; if they `must`, they do."""
    recipe = job.recipe
    catalog, caches_test = job.dataset.catalog, any(map(recipe.is_frozen, recipe.model.streams))
    samples = len(catalog.train) + len(catalog.validation) + caches_test * len(catalog.test)
    views = feature_views(recipe).count * samples
    gigabytes = views * sum(bytes_a_view.values()) / 1e9
    if must and gigabytes > recipe.train.token_gb:
        raise InputError(
            f"The cached tokens would take {gigabytes:.3g} GB, which is more than "
            f"train.token_gb={recipe.train.token_gb:g}; raise that, or lower "
            f"model.{max(bytes_a_view, key=bytes_a_view.__getitem__)}.tokens."
        )
    return gigabytes <= recipe.train.token_gb
