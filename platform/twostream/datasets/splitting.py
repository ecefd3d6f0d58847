"""Holding out whole groups, in proportion in every class."""

from collections import Counter
from collections.abc import Collection, Mapping
from hashlib import blake2b
from itertools import chain


def hold_out(
    groups: Mapping[str, Collection[int]], fraction: float, salt: str, settled: Mapping[str, bool]
) -> set[str]:
    """Choose about `fraction` of each class's groups: at least one, but never its last.

    `groups` gives the classes in each group. Those in `settled` keep the answer given there, and
    the others fill what is left of each class's share. They are tried in the order of their own
    hashes, so that even unsettled, a new group of one class moves at most one other.
    """
    sizes = Counter(chain.from_iterable(groups.values()))
    share = {label: max(1, int(fraction * size + 0.5)) for label, size in sizes.items()}
    held = {group for group in groups if settled.get(group)}
    taken = Counter(label for group in held for label in groups[group])
    if not fraction:
        return held

    def take(group: str) -> None:
        if all(taken[label] + 1 < sizes[label] for label in groups[group]):
            held.add(group)
            taken.update(groups[group])

    order = sorted(
        (group for group in groups if group not in settled),
        key=lambda group: blake2b(f"{salt}/{group}".encode(), digest_size=8).digest(),
    )
    for group in order:
        labels = groups[group]
        if 2 * sum([taken[label] < share[label] for label in labels]) > len(labels):
            take(group)
    # Where groups span classes, a class may have been outvoted in every one of its groups.
    if unserved := sizes.keys() - taken.keys():
        for group in order:
            if not unserved.isdisjoint(groups[group]):
                take(group)
                unserved = {label for label in unserved if not taken[label]}
    return held
