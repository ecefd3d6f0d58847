"""A dataset as a job uses it: its split, its store, and a hash for each."""

from collections.abc import Iterable
from dataclasses import dataclass

from twostream.config import fingerprint
from twostream.datasets.catalog import Catalog, Video, load_catalog
from twostream.datasets.config import DataConfig
from twostream.errors import InputError
from twostream.storage import Entry, Location, locate
from twostream.store.layers import FRAMES
from twostream.store.reader import Store, is_store
from twostream.workspace import workspace


@dataclass(frozen=True)
class Corpus:
    config: DataConfig
    catalog: Catalog
    store: Location

    def fingerprint(self, videos: Iterable[Video]) -> str:
        return fingerprint(self.config.frames, self.catalog.classes, list(videos))


def open_corpus(config: DataConfig, store: str | None, seed: int, output: Location) -> Corpus:
    """The split is saved under `output`, so that adding videos never moves the others."""
    config = with_videos(config, output)
    earlier = saved_split(config, seed, output)
    catalog = load_catalog(config, seed, earlier, stored_files(config))
    if (assignment := earlier | catalog.assignment()) != earlier:
        _split_file(config, seed, output).write_json(assignment)
    if store and locate(store) == catalog.root and not is_store(catalog.root):
        raise InputError("`store` must be another folder than data.videos.")
    default = workspace() / "stores" / fingerprint(str(catalog.root), config.frames)
    return Corpus(config, catalog, locate(store or default))


def saved_split(config: DataConfig, seed: int, output: Location) -> dict[str, str]:
    file = _split_file(config, seed, output)
    return file.read_json() if file.is_file() else {}


def stored_files(config: DataConfig) -> list[Entry] | None:
    """If `data.videos` names a store, the files that it was made from."""
    if not (config.videos and is_store(locate(config.videos))):
        return None
    store = Store(locate(config.videos))
    newest = map(store.index(FRAMES).newest, (*store.ids, *store.failures))
    return [Entry(s.video, *map(int, s.source.split("-", 1))) for s in newest if s]


def _split_file(config: DataConfig, seed: int, output: Location) -> Location:
    places = [str(locate(uri)) for uri in (config.videos, config.splits) if uri]
    shares = config.validation_fraction, config.test_fraction, config.test_group
    return output / f"splits/{fingerprint(places, config.split, shares, seed)}.json"


def with_videos(config: DataConfig, output: Location) -> DataConfig:
    """The same settings, with a generated dataset made and named like any other."""
    if config.generate is None:
        return config
    root = output / f"videos/squares-{fingerprint(config.generate)}"
    splits = root / "splits.csv"
    if not splits.is_file():  # so that a finished run loads no encoder
        from twostream.datasets.squares import generate_squares

        generate_squares(config.generate, root)
    return config.model_copy(update={"videos": str(root), "splits": str(splits)})
