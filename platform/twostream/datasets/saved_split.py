"""The record of each video's subset, by which a split outlives changes to the dataset."""

from dataclasses import dataclass, field

from twostream.config import fingerprint
from twostream.datasets.config import DataConfig
from twostream.datasets.listing import SUBSETS
from twostream.datasets.parquet import read_columns, write_columns
from twostream.datasets.released_split import ReleasedSplits
from twostream.datasets.sample import Sample, Subset
from twostream.datasets.splitting import Split, Splitter
from twostream.errors import InputError
from twostream.storage import Location, locate

_COLUMNS = ("group", "content", "subset")


@dataclass(frozen=True)
class _Record:
    """A row for each sample, and then for those that have gone, in case they come back."""

    groups: list[str] = field(default_factory=list)
    contents: list[str] = field(default_factory=list)
    subsets: list[Subset] = field(default_factory=list)
    carved: tuple[Subset, ...] = SUBSETS
    samples: int = 0  # how many of the rows are current

    def subsets_of(self, samples: list[Sample]) -> list[Subset | None]:
        """By content, which survives renaming, or else by group, which survives re-encoding."""
        by_content = dict(zip(reversed(self.contents), reversed(self.subsets), strict=True))
        found = [by_content.get(sample.content) for sample in samples]
        if all(found):
            return found
        by_group = dict(zip(reversed(self.groups), reversed(self.subsets), strict=True))
        return [known or by_group.get(s.group) for known, s in zip(found, samples, strict=True)]


def lasting_split(
    splitter: Splitter, config: DataConfig, output: Location, recipe_seed: int, save: bool
) -> Split:
    """The split that keeps to the one saved under `output`, and with `save` replaces it."""
    place = [str(locate(uri)) for uri in (config.videos, config.splits) if uri]
    settings = {
        "split": config.split,
        "split_seed": config.split_seed,
        "validation_fraction": config.validation_fraction,
        "test_fraction": config.test_fraction,
        "test_group": config.test_group,
    }
    file = output / f"splits/{fingerprint(settings)}/{fingerprint(place)}.parquet"
    is_saved = file.is_file()
    if is_saved:
        record = _read(file)
    else:
        released = ReleasedSplits(output, config, place, recipe_seed)
        record = (
            _of_groups(released.saved_here())
            or _saved_elsewhere(file.parent, splitter)
            or _of_groups(released.saved_before_a_move(splitter))
            or _Record()
        )
    earlier = record.subsets_of(splitter.listed["train"])
    split = splitter.split(config.split_seed, earlier, record.carved)
    if save and (
        (new := _updated(record, split, tuple(splitter.shares))) != record or not is_saved
    ):
        about = {"place": place, **settings, "carved": new.carved, "samples": new.samples}
        columns = new.groups, new.contents, new.subsets
        write_columns(file, dict(zip(_COLUMNS, columns, strict=True)), about)
    return split


def _read(file: Location) -> _Record:
    try:
        (groups, contents, subsets), about = read_columns(file, _COLUMNS)
    except ValueError:
        raise InputError(
            f"The saved split {file} is damaged; restore it, or delete it to split afresh."
        ) from None
    return _Record(groups, contents, subsets, tuple(about["carved"]), about["samples"])


def _of_groups(assignment: dict[str, Subset]) -> _Record | None:
    groups, subsets = list(assignment), list(assignment.values())
    return _Record(groups, [""] * len(groups), subsets) if groups else None


def _saved_elsewhere(folder: Location, splitter: Splitter) -> _Record | None:
    """The split of a dataset that was copied or moved here: half of its videos or more are here."""
    here = {sample.content for samples in splitter.listed.values() for sample in samples}
    best, most_shared = None, 0
    for name in sorted(entry.path for entry in folder.walk() if entry.path.endswith(".parquet")):
        record = _read(folder / name)
        contents = set(record.contents[: record.samples])
        shared = len(contents & here)
        is_alike = record.carved == tuple(splitter.shares) and 2 * shared >= len(contents)
        if is_alike and shared > most_shared:
            best, most_shared = record, shared
    return best


def _updated(record: _Record, split: Split, carved: tuple[Subset, ...]) -> _Record:
    samples = [sample for subset in SUBSETS for sample in split[subset]]
    groups, contents = [s.group for s in samples], [s.content for s in samples]
    subsets = [subset for subset in SUBSETS for _ in split[subset]]
    if (groups, contents) != (record.groups, record.contents):
        current_groups, current_contents = set(groups), {*contents, ""}
        for group, content, subset in zip(
            record.groups, record.contents, record.subsets, strict=True
        ):
            if group not in current_groups or content not in current_contents:
                groups.append(group)
                contents.append(content)
                subsets.append(subset)
    return _Record(groups, contents, subsets, carved, len(samples))
