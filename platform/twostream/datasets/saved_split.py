"""The record of each video's subset, by which a split outlives changes to the dataset."""

from dataclasses import dataclass, field, replace

from twostream.config import fingerprint
from twostream.datasets.config import DataConfig
from twostream.datasets.digests import EMPTY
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

    def begins_with(self, other: "_Record") -> bool:
        n = self.samples
        return other == _Record(
            self.groups[:n], self.contents[:n], self.subsets[:n], self.carved, n
        )

    def followed_by(self, older: "_Record") -> "_Record":
        """With the older rows whose group or content has gone."""
        groups, contents = set(self.groups), {*self.contents, ""}
        gone = [
            at
            for at, (group, content) in enumerate(zip(older.groups, older.contents, strict=True))
            if group not in groups or content not in contents
        ]
        return replace(
            self,
            groups=self.groups + [older.groups[at] for at in gone],
            contents=self.contents + [older.contents[at] for at in gone],
            subsets=self.subsets + [older.subsets[at] for at in gone],
        )

    def subsets_of(self, samples: list[Sample]) -> list[Subset | None]:
        """By content, which survives renaming, or else by group, which survives re-encoding."""
        by_content = dict(zip(reversed(self.contents), reversed(self.subsets), strict=True))
        by_content.pop(EMPTY, None)
        by_group = dict(zip(reversed(self.groups), reversed(self.subsets), strict=True))
        return [by_content.get(s.content) or by_group.get(s.group) for s in samples]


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
    pool, carved = splitter.listed["train"], tuple(splitter.shares)
    samples = [sample for subset in SUBSETS for sample in splitter.listed[subset]]
    groups, contents = [s.group for s in samples], [s.content for s in samples]
    named = [subset for subset in SUBSETS[1:] for _ in splitter.listed[subset]]
    drawn = record.subsets[: len(pool)]
    current = _Record(groups, contents, drawn + named, carved, len(samples))
    is_current = record.begins_with(current) and {"train", *carved}.issuperset(drawn)
    if not is_current:
        drawn = splitter.draw(config.split_seed, record.subsets_of(pool), record.carved)
    if save and not (is_current and is_saved):
        new = replace(current, subsets=drawn + named).followed_by(record)
        about = {"place": place, **settings, "carved": carved, "samples": new.samples}
        columns = new.groups, new.contents, new.subsets
        write_columns(file, dict(zip(_COLUMNS, columns, strict=True)), about)
    return splitter.split(drawn)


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
