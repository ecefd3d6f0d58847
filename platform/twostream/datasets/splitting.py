"""Holding out whole groups, in proportion in every class."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import blake2b

from twostream.datasets.digests import EMPTY
from twostream.datasets.listing import SUBSETS
from twostream.datasets.sample import Sample, Subset

Group = tuple[str, tuple[int, ...]]  # its name, and the classes of its videos
Split = dict[Subset, list[Sample]]

_NO_EVENTS = (-1,)  # Recordings of background alone are shared out like one more class.


@dataclass(frozen=True)
class Splitter:
    """Carves the subsets that a layout does not name out of its training samples."""

    listed: Split
    shares: dict[Subset, float]  # of the subsets to carve, in the order in which they are drawn
    number: int  # data.split

    @cached_property
    def joined(self) -> dict[str, str]:
        """A common name for the training groups that share a file's bytes."""
        pool = self.listed["train"]
        if not self.shares or len({sample.content for sample in pool}) == len(pool):
            return {}
        parents: dict[str, str] = {}

        def root(group: str) -> str:
            while group in parents:
                group = parents[group]
            return group

        first_group: dict[str, str] = {}
        for sample in pool:
            other = first_group.setdefault(sample.content, sample.group)
            if other != sample.group and sample.content != EMPTY:
                low, high = sorted((root(other), root(sample.group)))
                if low != high:
                    parents[high] = low
        return {group: root(group) for group in parents}

    def draw(
        self, seed: int, earlier: Sequence[Subset | None] = (), filled: Iterable[Subset] = SUBSETS
    ) -> list[Subset]:
        """A subset for each sample that is listed for training.

        `earlier` has the subset, if any, that each was given before, and its group stays there.
        Groups that were trained on are only drawn into a subset that was not `filled` by a draw
        then, because a list named it.
        """
        pool = self.listed["train"]
        names = [self.joined.get(sample.group, sample.group) for sample in pool]
        kept = self._kept(names, earlier)
        places = dict(kept)
        if set(self.shares) - set(filled) or not all(map(kept.__contains__, names)):
            labelled = (
                (n, c) for n, s in zip(names, pool, strict=True) for c in s.labels or _NO_EVENTS
            )
            groups = shuffled_groups(labelled, f"{seed}/{self.number}")
            for subset, share in self.shares.items():
                settled = {
                    group: place == subset
                    for group, place in kept.items()
                    if place != "train" or subset in filled
                }
                # Each subset draws from its own end, so a growing share leaves the other alone.
                held = hold_out(groups[::-1], share, settled)
                groups = [group for group in reversed(groups) if group[0] not in held]
                places |= dict.fromkeys(held, subset)
        return [places.get(name, "train") for name in names]

    def split(self, drawn: Sequence[Subset]) -> Split:
        """The samples by subset, with one name for groups that are joined."""
        split = {subset: [] if subset == "train" else [*self.listed[subset]] for subset in SUBSETS}
        for sample, subset in zip(self.listed["train"], drawn, strict=True):
            split[subset].append(sample)
        for samples in split.values() if self.joined else ():
            samples[:] = (s._replace(group=self.joined.get(s.group, s.group)) for s in samples)
        return split

    def _kept(self, names: list[str], earlier: Sequence[Subset | None]) -> dict[str, Subset]:
        """The groups whose subset is already decided."""
        kept: dict[str, Subset] = {}
        torn = set()
        for name, subset in zip(names, earlier, strict=False):
            if (subset == "train" or subset in self.shares) and (
                kept.setdefault(name, subset) != subset
            ):
                # What a model has learnt from or was chosen on must not become a test video.
                kept[name] = min(kept[name], subset, key=SUBSETS.index)
                torn.add(name)
        if torn and 2 * sum(name in torn for name in names) > len(names):
            # The videos were grouped anew, and keeping these would leave nothing to test on.
            kept = {name: subset for name, subset in kept.items() if name not in torn}
        if validation := self.listed["validation"]:
            groups, contents = {s.group for s in validation}, {s.content for s in validation}
            for name, sample in zip(names, self.listed["train"], strict=True):
                if sample.group in groups or sample.content in contents:
                    kept[name] = "train"
        return kept


def shuffled_groups(videos: Iterable[tuple[str, int]], salt: str) -> list[Group]:
    """Groups, from each video's (group, class), in an order that new groups do not disturb."""
    classes: dict[str, tuple[int, ...]] = {}
    with_class = cache(lambda known, label: (*known, label))  # so that groups share their tuples
    for name, label in videos:
        if label not in (known := classes.get(name, ())):
            classes[name] = with_class(known, label)

    def rank(group: Group) -> int:
        return int.from_bytes(blake2b(f"{salt}/{group[0]}".encode(), digest_size=7).digest())

    return sorted(classes.items(), key=rank)


def hold_out(groups: Sequence[Group], fraction: float, settled: Mapping[str, bool]) -> set[str]:
    """Choose about `fraction` of each class's groups: at least one, but never its last.

    Groups in `settled` keep the answer given there. The others, in order, fill what is left of
    each class's share. With nothing settled, a new group of one class moves at most one other.
    """
    sizes = Counter(label for _, labels in groups for label in labels)
    shares = {label: max(1, int(fraction * size + 0.5)) for label, size in sizes.items()}
    taken = dict.fromkeys(sizes, 0)
    wanting = set(sizes) if fraction else set()  # the classes that are short of their share
    held = set()

    def take(name: str, labels: tuple[int, ...]) -> None:
        held.add(name)
        for label in labels:
            taken[label] += 1
            if taken[label] >= shares[label]:
                wanting.discard(label)

    def can_spare(labels: tuple[int, ...]) -> bool:
        return all(taken[label] + 1 < sizes[label] for label in labels)

    free = groups
    if settled:
        free = [group for group in groups if group[0] not in settled]
        for name, labels in groups:
            if settled.get(name):
                take(name, labels)
    for name, labels in free:
        if not wanting:
            return held
        if 2 * len(wanting.intersection(labels)) > len(labels) and can_spare(labels):
            take(name, labels)
    # Where groups span classes, a class may have been outvoted in every one of its groups.
    for name, labels in free:
        if any(label in wanting and not taken[label] for label in labels) and can_spare(labels):
            take(name, labels)
    return held
