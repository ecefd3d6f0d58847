"""What the columns of a table mean, under the names that people give them."""

import re
from collections.abc import Callable, Sequence
from difflib import get_close_matches

from twostream.datasets.listing import subsets_named
from twostream.datasets.table import Table, squashed

# For each column, its names from the surest to the least sure.
_NAMES = {
    "path": (
        "path",
        "(video|file|clip|media|rel|relative|full)(file)?path|(video)?file(name)?|videos?",
        "(video|clip|movie|recording|media)(file|filename|name|ur[il])?|fname|paths|framedir",
        "youtubeid",
        "(video|clip|file|recording)id|name|ur[il]|vid",
        "id",
    ),
    "label": (
        "label",
        "class(name)?",
        "labels|classes|(label|category|action|activity|event)(name|text|s)|(text|action)label",
        "category|categories|action|activity|activities|gesture|behaviou?rs?|event|tags?|choices?"
        "|template|target|annotation|sign|gloss|exercise|(action|activity|event)(class|type)",
        "(label|class|category|action)(id|idx|index|number)|y",
        "emotion|word|type",
    ),
    "split": ("split", "set|subset|partition"),
    "group": ("group",),
}
_PATTERNS = {role: [re.compile(names) for names in tiers] for role, tiers in _NAMES.items()}
_ROWS_SAMPLED = 50


def means(role: str, title: str) -> bool:
    return any(pattern.fullmatch(squashed(title)) for pattern in _PATTERNS[role])


def find_columns(table: Table, is_video: Callable[[str], bool]) -> dict[str, int]:
    """The index of the path, label, split and group columns, as far as the table has them."""
    names = list(map(squashed, table.header))
    if "placeholders" in names:  # Something-Something's label is a caption, and not its class.
        names = ["" if name == "label" else name for name in names]
    columns = {}
    for role, patterns in _PATTERNS.items():
        tiers = [[at for at, name in enumerate(names) if p.fullmatch(name)] for p in patterns]
        best = next(filter(None, tiers), [])
        if role == "path" and not tiers[0] and "youtubeid" not in names:
            ranked = [at for tier in tiers for at in tier]
            best = sorted(ranked, key=lambda at: -sum(map(is_video, first_cells(table, at))))[:1]
        if len(best) > 1:
            first, second = (table.header[at] for at in best[:2])
            raise table.header_error(
                f"the header has two {role!r} columns, {first!r} and {second!r}; rename one"
            )
        if best:
            columns[role] = best[0]
    free = [at for at in range(len(names)) if at not in columns.values()]
    for role in _NAMES:
        close = get_close_matches(role, [names[at] for at in free], n=1, cutoff=0.75)
        if close and role not in columns:
            title = table.header[names.index(close[0])]
            raise table.header_error(
                f"rename the column {title!r} to {role!r}, or to something unlike it"
            )
    if "split" not in columns and (found := subset_columns(table, free)):
        columns["split"] = found[0]
    return columns


def first_cells(table: Table, at: int) -> list[str]:
    return [cells[at] for _, cells in table.rows[:_ROWS_SAMPLED]]


def subset_columns(table: Table, among: Sequence[int]) -> list[int]:
    """The columns that hold nothing but names of subsets, whatever they are called."""
    likely = (at for at in among if subsets_named(first_cells(table, at)))
    values = {at: {cells[at] for _, cells in table.rows} - {""} for at in likely}
    return [at for at, names in values.items() if subsets_named(names).keys() == names]
