"""A table of class scores by video: ours as Parquet, another program's as CSV too."""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from twostream.datasets.catalog import Video
from twostream.datasets.text import ListFile
from twostream.errors import InputError
from twostream.storage import Location

SCORE_PREFIX = "score:"  # so that a class may be called "label"
_MOST_CHARACTERS_A_ROW = 130_000


@dataclass(frozen=True)
class Scores:
    videos: Sequence[str]
    classes: Sequence[str]
    values: np.ndarray  # [N,classes]: logits, of which log probabilities are one kind
    labels: np.ndarray | None = None  # [N], places in `classes`
    groups: Sequence[str] | None = None

    @classmethod
    def of(cls, videos: Sequence[Video], classes: Sequence[str], values: np.ndarray) -> Self:
        ids, labels, groups, *_ = zip(*videos, strict=True)
        return cls(ids, classes, values, np.array(labels), groups)

    def known_labels(self) -> np.ndarray:
        if self.labels is None:
            raise InputError("These scores need a `label` column, with each video's true class.")
        return self.labels

    def aligned_with(self, other: "Scores", name: str) -> Self:
        """The same scores in the other's order of rows and columns."""
        rows = _places(self.videos, other.videos, "video", name)
        columns = _places(self.classes, other.classes, "class", name)
        labels = None if self.labels is None else np.argsort(columns)[self.labels[rows]]
        groups = self.groups and [self.groups[row] for row in rows]
        values = self.values[np.ix_(rows, columns)]
        return replace(
            self,
            videos=other.videos,
            classes=other.classes,
            values=values,
            labels=labels,
            groups=groups,
        )


def write_scores(file: Location, scores: Scores) -> None:
    columns: dict[str, Sequence | np.ndarray] = {"video": scores.videos}
    if scores.labels is not None:
        columns["label"] = [scores.classes[label] for label in scores.labels]
    if scores.groups:
        columns["group"] = scores.groups
    columns |= {SCORE_PREFIX + name: scores.values[:, at] for at, name in enumerate(scores.classes)}
    with file.writing() as path:
        pq.write_table(pa.table(columns), path)


def read_scores(file: Location) -> Scores:
    """The first column names the video. `label` and `group` are optional; the rest are classes."""
    if not file.is_file():
        raise InputError(f"There is no score file {file}.")
    table = _read_table(file)
    if table.num_rows == 0 or table.num_columns < 3:
        raise InputError(f"{file} needs a row for each video, and a column for each class.")
    titles = table.column_names[1:]
    columns = dict(
        zip((title.strip().casefold() for title in titles), table.columns[1:], strict=True)
    )
    scored = [
        at
        for at, title in enumerate(titles, 1)
        if title.strip().casefold() not in ("label", "group")
    ]
    classes = [table.column_names[at].removeprefix(SCORE_PREFIX) for at in scored]
    videos = table.column(0).cast(pa.string()).to_pylist()
    for kind, names in (("video", videos), ("class", classes)):
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"{file} has the {kind} {repeated[0]!r} more than once.")
    try:
        values = np.stack([table.column(at).cast(pa.float64()).to_numpy() for at in scored], axis=1)
    except pa.ArrowException as error:
        raise InputError(f"{file} has a score that is not a number: {error}.") from None
    if (unusable := ~np.isfinite(values).all(1)).any():
        raise InputError(f"{file} lacks a finite score for {videos[unusable.argmax()]!r}.")
    labels = groups = None
    if "label" in columns:
        place = {name: at for at, name in enumerate(classes)}
        names = columns["label"].cast(pa.string()).to_pylist()
        if unknown := [name for name in names if name not in place]:
            raise InputError(f"{file} has the label {unknown[0]!r}, but no column for that class.")
        labels = np.array([place[name] for name in names])
    if "group" in columns:
        groups = columns["group"].cast(pa.string()).to_pylist()
    return Scores(videos, classes, values, labels, groups)


def _read_table(file: Location) -> pa.Table:
    if file.name.lower().endswith(".parquet"):
        try:
            return pq.ParquetFile(pa.BufferReader(file.read_bytes())).read()
        except pa.ArrowInvalid:
            raise InputError(f"{file} is not a Parquet file.") from None
    text = ListFile.read(file, max_line_characters=_MOST_CHARACTERS_A_ROW)
    delimiter = max(",;\t", key=next(text.filled_lines())[1].count)
    rows: list[list[str]] = []
    for number, line in text.filled_lines():
        cells = [
            cell.strip()
            for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        ]
        if rows and any(cells) and len(cells) != len(rows[0]):
            raise text.error(
                number,
                f"{len(cells)} cells, where the header (the first line) has {len(rows[0])}",
            )
        rows += [cells] * any(cells)
    columns = list(zip(*rows, strict=True))
    return pa.table([pa.array(c[1:], pa.string()) for c in columns], [c[0] for c in columns])


def _places(own: Sequence[str], wanted: Sequence[str], kind: str, name: str) -> np.ndarray:
    place = {each: at for at, each in enumerate(own)}
    if missing := [each for each in wanted if each not in place]:
        raise InputError(f"{name} has no scores for the {kind} {missing[0]!r}.")
    if extra := sorted(place.keys() - set(wanted)):
        raise InputError(f"{name} has the {kind} {extra[0]!r}, which the first file lacks.")
    return np.array([place[each] for each in wanted])
