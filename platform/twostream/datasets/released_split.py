"""Finding the splits that version 0.1 saved, as `splits/HASH.json` with a subset for each group.

The hash covers the dataset's absolute paths, the split's settings and the recipe's seed.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from twostream.config import fingerprint
from twostream.datasets.config import DataConfig
from twostream.datasets.sample import Subset
from twostream.datasets.splitting import Splitter
from twostream.storage import Location

_HASHED_SEEDS = 2_100  # enough for 42, 1234 and the years
_REPLAYED_SEEDS = 10
_SIZE_TOLERANCE = 0.1


class ReleasedSplits:
    def __init__(
        self, output: Location, config: DataConfig, place: list[str], recipe_seed: int
    ) -> None:
        self._output, self._config, self._place = output, config, place
        paths = (entry.path for entry in (output / "splits").walk())
        self._names = sorted(path for path in paths if path.endswith(".json"))
        self._seeds = list(dict.fromkeys((0, recipe_seed, *range(_HASHED_SEEDS))))
        if config.split_seed or "split_seed" in config.model_fields_set:
            self._seeds = [config.split_seed]

    def saved_here(self) -> dict[str, Subset]:
        return self._saved_for(self._place)

    def saved_before_a_move(self, splitter: Splitter) -> dict[str, Subset]:
        if not self._names:
            return {}
        found = filter(None, map(self._saved_for, self._former_places()))
        return next(found, None) or self._sole_match(splitter)

    def _read(self, name: str) -> dict[str, Subset]:
        return (self._output / f"splits/{name}").read_json()

    def _saved_for(self, place: list[str]) -> dict[str, Subset]:
        config = self._config
        shares = config.validation_fraction, config.test_fraction, config.test_group
        for seed in self._seeds if self._names else ():
            if (name := f"{fingerprint(place, config.split, shares, seed)}.json") in self._names:
                return self._read(name)
        return {}

    def _former_places(self) -> Iterator[list[str]]:
        """Where the dataset lay, if it has moved with `output` or with a folder above that."""
        for former_output in sorted(self._former_outputs()):
            old, new = former_output.split("/"), str(self._output).split("/")
            while old and new:
                before, now = "/".join(old), "/".join(new)
                choices = [
                    (before + path.removeprefix(now), path)
                    if f"{path}/".startswith(f"{now}/")
                    else (path,)
                    for path in self._place
                ]
                yield from map(list, product(*choices))
                if old.pop() != new.pop():
                    break

    def _former_outputs(self) -> set[str]:
        """An evaluation's result names its own folder, as that was called at the time."""
        folder = self._output / "evaluations"
        names = folder.folders() if folder.is_folder() else []
        results = (folder / f"{name}/result.json" for name in names)
        scores = (str(result.read_json().get("scores")) for result in results if result.is_file())
        return {path.rpartition("/evaluations/")[0] for path in scores} - {"", str(self._output)}

    def _sole_match(self, splitter: Splitter) -> dict[str, Subset]:
        """The one file that has this dataset's groups and was drawn with these settings."""
        groups = {sample.group for samples in splitter.listed.values() for sample in samples}
        saved = map(self._read, self._names)
        alike = [each for each in saved if 2 * len(groups & each.keys()) >= len(each)]
        for seed in self._seeds[:_REPLAYED_SEEDS]:
            if matches := [each for each in alike if _is_drawn_with(each, splitter, seed)]:
                return matches[0] if len(matches) == 1 else {}
        return {}


def _is_drawn_with(saved: dict[str, Subset], splitter: Splitter, seed: int) -> bool:
    """A file does not state its settings, but drawing again with them gives much the same split."""
    pool = [sample for sample in splitter.listed["train"] if sample.group in saved]
    drawn = replace(splitter, listed=splitter.listed | {"train": pool}).draw(seed)
    for subset in splitter.shares:
        then = {sample.group for sample in pool if saved[sample.group] == subset}
        now = {s.group for s, place in zip(pool, drawn, strict=True) if place == subset}
        if abs(len(then) - len(now)) > _SIZE_TOLERANCE * len(now) or 2 * len(then & now) < len(now):
            return False
    return True
