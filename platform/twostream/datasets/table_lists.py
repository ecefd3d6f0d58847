"""Lists with columns: recognising one, with or without a header, and reading its rows."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice

from twostream.datasets.columns import find_columns, first_cells, means, subset_columns
from twostream.datasets.config import DataConfig
from twostream.datasets.files import VideoFiles, has_video_extension
from twostream.datasets.listing import Listing, Row, subsets_named
from twostream.datasets.matching import Matcher
from twostream.datasets.sample import Subset
from twostream.datasets.spans import SpanColumns, has_times
from twostream.datasets.table import (
    DELIMITERS,
    HEADER_WITHIN_LINES,
    Table,
    cells_of,
    read_csv,
    squashed,
)
from twostream.datasets.text import ListFile


def find_table(file: ListFile) -> Table | None:
    """The table under the line that best reads as a header, whatever stands above it."""
    headers = []
    for number, line in enumerate(file.lines[:HEADER_WITHIN_LINES], 1):
        for delimiter in f"{DELIMITERS} ":
            cells = cells_of(line, delimiter)
            has_label = any(means("label", cell) for cell in cells)
            if (
                (len(cells) > 2 and has_label if delimiter == " " else len(cells) > 1)
                and (any(means("path", cell) for cell in cells) or (has_label and has_times(cells)))
                and not any(map(has_video_extension, cells))
            ):
                headers.append((delimiter == " ", not has_label, number, delimiter, cells))
    if headers:
        *_, number, delimiter, cells = min(headers)
        return read_csv(file, delimiter, cells, number)
    return None


def headerless_table(file: ListFile, matcher: Matcher) -> Table | None:
    """One column names videos, one may name subsets, and the one that is left has the labels."""

    def is_video(cell: str) -> bool:
        return has_video_extension(cell) or matcher.knows(cell)

    lines = [line for _, line in islice(file.filled_lines(), HEADER_WITHIN_LINES)]
    for delimiter in DELIMITERS:
        top = [cells_of(line, delimiter) for line in lines]
        if all(delimiter in line for line in lines) and any(any(map(is_video, c)) for c in top):
            break
    else:
        return None
    header = [""] * max(map(len, top))
    table = read_csv(file, delimiter, header, 0)
    filled = [at for at in range(len(header)) if any(cells[at] for _, cells in table.rows)]
    path = max(filled, key=lambda at: len(set(filter(is_video, first_cells(table, at)))))
    header[path] = "path"
    first = table.rows[0][1]
    others = [at for at in filled if at != path]
    if not is_video(first[path]) and not any(
        cells[at] == first[at] for _, cells in table.rows[1:] for at in others
    ):  # The first row is a header, in words that are not known here.
        table = replace(table, rows=table.rows[1:])
    for at in subset_columns(table, others)[: len(others) > 1]:
        header[at] = "split"
        others.remove(at)
    if len(others) > 1:
        raise table.header_error(
            f"there are {len(filled)} columns and no known header; "
            "add one, such as 'path,label' or 'path,start,end,label'"
        )
    for at in others:
        header[at] = "label"
    return table


def read_table(
    table: Table,
    subset: Subset | None,
    video: str,
    config: DataConfig,
    files: VideoFiles,
    matcher: Matcher,
) -> Listing:
    """`subset` comes from the file's name, and so does `video`, for times that have no paths.

    A row has no labels if its whole subset has none, or if nothing happens in its video.
    """
    columns = find_columns(table, matcher.knows)
    spans = SpanColumns(table, columns.values(), config)
    path_name = squashed(table.header[columns["path"]]) if "path" in columns else ""
    is_own = spans and video and path_name == "id"
    if is_own and not any(map(matcher.knows, first_cells(table, columns["path"]))):
        del columns["path"]  # It numbers the events of one video.
    if "path" not in columns and not (spans and video):
        raise table.header_error(
            "there is no 'path' column" + ", and no video has this file's name" * bool(spans)
        )
    files.note(f"Columns of {table.name} that are not read as spans", spans.unused)
    is_kinetics = path_name == "youtubeid" and bool(spans)
    others = [
        title for at, title in enumerate(table.header) if at not in columns.values() and title
    ]
    if "label" not in columns and others and subset != "test":
        raise table.header_error(
            "the header has no 'label' column; give that name to the classes' column"
        )

    def cells(role: str) -> list[str]:
        at = columns.get(role)
        column = [""] * len(table.rows) if at is None else [row[at] for _, row in table.rows]
        if "\n" in "".join(column):
            number = next(n for n, row in table.rows if "\n" in row[columns[role]])
            raise table.error(number, "a quotation mark is not closed on its line")
        return column

    paths, labels = (
        cells("path") if "path" in columns else [video] * len(table.rows),
        cells("label"),
    )
    subsets = list(
        subsets_in(table, cells("split"), subset if "split" in columns else subset or "train")
    )
    has_test_labels = any(label for label, s in zip(labels, subsets, strict=True) if s == "test")
    named = cache(partial(labels_in, multi_label=config.multi_label, known=frozenset(labels)))
    times = zip(*spans.read(paths), strict=True) if spans else ()
    rows = list(map(Row, paths, map(named, labels), subsets, cells("group"), *times))
    for (number, _), row in zip(table.rows, rows, strict=True):
        if not row.path:
            raise table.error(number, "the path is empty")
        if row.labels or "label" not in columns or (row.subset == "test" and not has_test_labels):
            continue
        if not spans or row.start or row.end is not None:  # Otherwise nothing happens in it.
            raise table.error(number, "the label is empty")
    if spans.in_frames:
        rows = [row._replace(in_frames=True) for row in rows]
    if not rows and "path" not in columns:
        rows = [Row(video, (), subset or "train", origin=table.name)]
    return Listing("Kinetics" if is_kinetics else "CSV" if table.delimiter else "JSON", rows)


def subsets_in(table: Table, cells: list[str], default: Subset | None) -> Iterator[Subset]:
    named = subsets_named(set(cells))
    for (number, _), cell in zip(table.rows, cells, strict=True):
        if (subset := named.get(cell) if cell else default) is None:
            raise table.error(number, f"the split is {cell!r}, not train, validation or test")
        yield subset


def labels_in(
    cell: str, multi_label: bool | None, known: frozenset[str] = frozenset()
) -> tuple[str, ...]:
    """The labels of `a;b`, `a|b` and `['a', 'b']`.

    Class names often hold commas, so `a, b` is two labels only if both are `known` on their own.
    """
    cell = cell.replace("\N{NO-BREAK SPACE}", " ")
    if multi_label is False or not cell:
        return (cell,) if cell else ()
    if re.fullmatch(r"""\[(['"].*['"]|[0-9, ]+)\]""", cell):
        labels = [name.strip(" '\"") for name in re.split(r"""(?<=['"0-9]),""", cell[1:-1])]
    else:
        labels = [name.strip() for name in re.split("[;|]", cell)]
    if len(labels) == 1:
        by_commas = [name.strip() for name in labels[0].split(",")]
        if multi_label or known.issuperset(by_commas):
            labels = by_commas
    return tuple(dict.fromkeys(filter(None, labels))) or (cell,)
