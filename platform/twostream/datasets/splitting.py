"""Holding out whole groups, in proportion in every class."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from hashlib import blake2b

Group = tuple[str, tuple[int, ...]]  # its name, and the classes of its videos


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
