"""What a report is made of. page.html draws each kind, and a plain string is a paragraph."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from twostream.datasets.sample import Sample
from twostream.inference.tables import Cell

MOST_ROWS = 500
MOST_CASES = 4000
CASES_AT_FIRST = 6


class Seconds(float):
    """A duration, which the page shows as on a clock."""


class Link(NamedTuple):
    value: Cell
    target: str | None  # such as "#place"


Rows = Sequence[Sequence[Cell | Link]]


@dataclass(frozen=True)
class Table:
    """It is also written as tables/NAME.csv."""

    name: str
    title: str
    columns: Sequence[str]
    rows: Rows
    note: str = ""
    terms: Mapping[str, str] = field(default_factory=dict)  # what the columns' titles mean
    chosen: int | None = None  # the row to mark
    shown: int = MOST_ROWS  # rows on the page; the file has them all


class Figure(NamedTuple):
    """It is also written as figures/NAME.png."""

    name: str
    title: str
    svg: str
    note: str = ""


class Opinion(NamedTuple):
    who: str
    says: str
    is_right: bool | None = None
    probability: float | None = None


class Case(NamedTuple):
    """A stretch of video to look at."""

    sample: Sample
    title: str
    opinions: Sequence[Opinion]
    filters: Sequence[str]  # the ids of those that show it


@dataclass(frozen=True)
class Gallery:
    """It shows its first few cases, until a link to a filter's id shows that filter's instead."""

    name: str
    title: str
    cases: Sequence[Case]  # the most telling first
    filters: Mapping[str, str]  # titles, by id
    menu: Sequence[str]  # the filters that get a link above the cases

    @cached_property
    def urgency(self) -> list[int]:
        """Of each case: -1 if it is shown at first, or else its best place in any filter.

        Where there is no room for all, going by this serves every filter before any gets more.
        """
        seen, places = Counter[str](), []
        for number, case in enumerate(self.cases):
            places.append(-1 if number < CASES_AT_FIRST else min(seen[f] for f in case.filters))
            seen.update(case.filters)
        return places

    @cached_property
    def listed(self) -> dict[int, Case]:
        """The cases on the page, by their places among all."""
        kept = sorted(range(len(self.cases)), key=self.urgency.__getitem__)[:MOST_CASES]
        return {number: self.cases[number] for number in sorted(kept)}

    @cached_property
    def totals(self) -> Counter[str]:
        return Counter(each for case in self.cases for each in case.filters)

    @cached_property
    def listed_totals(self) -> Counter[str]:
        return Counter(each for case in self.listed.values() for each in case.filters)

    def link(self, name: str) -> str | None:
        """None if the page has no case for that filter."""
        return f"#{name}" if self.listed_totals[name] else None

    def count(self, name: str) -> Link:
        return Link(self.totals[name], self.link(name))


class Links(NamedTuple):
    """A line of them."""

    links: Sequence[Link]


class Row(NamedTuple):
    """Blocks side by side, as far as they fit."""

    blocks: Sequence["Block"]


class Folded(NamedTuple):
    """Blocks that stay hidden until they are asked for."""

    title: str
    blocks: Sequence["Block"]


Block = str | Table | Figure | Gallery | Links | Row | Folded


class Section(NamedTuple):
    """One without blocks is left out."""

    title: str
    blocks: Sequence[Block]


class Headline(NamedTuple):
    value: str
    caption: str
    stream: str = ""  # which gives it its colour


class Opening(NamedTuple):
    title: str
    kind: str  # such as "Test report"
    summary: str
    headlines: Sequence[Headline] = ()
    facts: Sequence[tuple[str, str]] = ()
    command: str = ""
    command_note: str = ""
    warnings: Sequence[str] = ()


def flattened(blocks: Sequence[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from flattened(block.blocks) if isinstance(block, Row | Folded) else [block]
