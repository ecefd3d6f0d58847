"""A dataset as a job uses it: its split and its store."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from twostream.config import fingerprint
from twostream.datasets.catalog import Catalog, open_catalog
from twostream.datasets.config import DataConfig
from twostream.datasets.sample import Sample, VideoFile
from twostream.datasets.unlabelled_catalog import open_any_catalog
from twostream.errors import InputError
from twostream.recipes.recipe import Recipe
from twostream.sampling.config import group_numbers
from twostream.storage import Location, locate
from twostream.store.layers import FRAMES, Layer, Source, flow_layers
from twostream.store.naming import default_store
from twostream.store.reader import Store, is_store
from twostream.workspace import workspace


@dataclass(frozen=True)
class Dataset:
    config: DataConfig
    catalog: Catalog
    store: Location
    flow_layers: dict[Source, Layer]

    @property
    def layers(self) -> list[Layer]:
        return [FRAMES, *self.flow_layers.values()]

    def flow_identity(self, source: Source) -> object:
        """Imported flow also depends on the bound with which its files were read."""
        name = self.flow_layers[source].name
        imported = self.store / name / "import.json"
        return (name, imported.read_json()) if imported.is_file() else name


def output_of(recipe: Recipe) -> Location:
    return locate(recipe.output or workspace() / "output")


def open_dataset(
    recipe: Recipe, config: DataConfig, store: str | None, needs_labels: bool = True
) -> Dataset:
    """The split is saved under `output`, so that adding videos never moves the others."""
    output, known = output_of(recipe), stored_files(config)
    if needs_labels:
        catalog = open_catalog(config, output, seed=recipe.seed, known=known)
    else:
        config, catalog = open_any_catalog(config, output, recipe.seed, known)
    if store is None:
        root = default_store(workspace() / "stores", catalog.root, config.frames, catalog.files)
    elif (root := locate(store)) == catalog.root and not is_store(root):
        raise InputError("`store` must be another folder than data.videos.")
    return Dataset(config, catalog, root, _flow_layers(recipe, root, root != catalog.root))


def stored_files(config: DataConfig) -> list[VideoFile] | None:
    """If `data.videos` names a store, the files that it was made from."""
    if config.videos and is_store(locate(config.videos)):
        return Store(locate(config.videos)).files()
    return None


def in_content_order(samples: Iterable[Sample]) -> list[Sample]:
    """The order for training, which renaming files does not change."""
    return sorted(samples, key=lambda s: (s.content, s.start, s.end or math.inf, s.labels))


def training_identity(samples: Sequence[Sample]) -> str:
    """All that a network learns of these samples: their pixels, labels and grouping."""
    return fingerprint([(sample.key, sample.labels) for sample in samples], group_numbers(samples))


def _flow_layers(recipe: Recipe, store: Location, has_videos: bool) -> dict[Source, Layer]:
    """Finer fields that the store already has are joined up, unless solving again is quicker."""
    identity, sources, wanted = recipe.flow.identity(), recipe.model.sources, recipe.model.flow_step
    reuses = is_store(store) and not (has_videos and recipe.flow.method == "tvl1-fast")
    held = Store(store).flow_layers if reuses else []
    steps = [layer.step for layer in held if layer.flow == identity and wanted % layer.step == 0]
    return flow_layers(dict(identity), sources, recipe.flow.step or max(steps, default=wanted))
