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

STREAMS = ("rgb", "flow", "fused")  # what a model gives scores for
SCORE_PREFIX = "score:"  # so that a class may be called "label"
_ABOUT = ("video", "label", "group")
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

    def hits(self) -> np.ndarray:
        """[N]: 1 where the best score is the true class's, else 0."""
        return (self.values.argmax(1) == self.known_labels()).astype(float)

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
    """A column `video`, or else the first, names the video. `label` and `group` are optional."""
    if not file.is_file():
        raise InputError(f"There is no score file {file}.")
    table = _read_parquet(file) if file.name.lower().endswith(".parquet") else _read_csv(file)
    if table.num_rows == 0 or table.num_columns < 3:
        raise InputError(f"{file} needs a row for each video, and a column for each class.")
    titles = [title.casefold() for title in table.column_names]
    about = {"video": 0} | {name: titles.index(name) for name in _ABOUT if name in titles}
    texts = {name: table.column(at).cast(pa.string()).to_pylist() for name, at in about.items()}
    scored = [at for at in range(len(titles)) if at not in about.values()]
    videos = texts["video"]
    classes = [table.column_names[at].removeprefix(SCORE_PREFIX) for at in scored]
    for kind, names in (("video", videos), ("class", classes)):
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"{file} has the {kind} {repeated[0]!r} more than once.")

    values = np.empty((len(videos), len(classes)))
    for place, at in enumerate(scored):
        try:
            values[:, place] = table.column(at).cast(pa.float64()).to_numpy()
        except pa.ArrowException as error:
            raise InputError(f"{file}, column {classes[place]!r}: {error}.") from None
    if (unusable := ~np.isfinite(values).all(1)).any():
        raise InputError(f"{file} lacks a finite score for {videos[unusable.argmax()]!r}.")
    labels = None
    if "label" in texts:
        number_of = {name: number for number, name in enumerate(classes)}
        if unknown := [name for name in texts["label"] if name not in number_of]:
            raise InputError(f"{file} has the label {unknown[0]!r}, but no column for that class.")
        labels = np.array([number_of[name] for name in texts["label"]])
    return Scores(videos, classes, values, labels, texts.get("group"))


def _read_parquet(file: Location) -> pa.Table:
    try:
        return pq.ParquetFile(pa.BufferReader(file.read_bytes())).read()
    except pa.ArrowInvalid:
        raise InputError(f"{file} is not a Parquet file.") from None


def _read_csv(file: Location) -> pa.Table:
    """The header is the first line to name two classes, so a title above it does no harm."""
    text = ListFile.read(file, max_line_characters=_MOST_CHARACTERS_A_ROW)
    rows: list[list[str]] = []
    for number, line in text.filled_lines():
        if not rows:
            delimiter = max(",;\t", key=line.count)
        (cells,) = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
        if not any(cells) or (not rows and sum(map(bool, cells[1:])) < 2):
            continue
        if rows and len(cells) != len(rows[0]):
            raise text.error(number, f"{len(cells)} cells, where the header has {len(rows[0])}")
        rows.append([cell.strip() for cell in cells])
    columns = [column for column in zip(*rows, strict=True) if any(column)]
    return pa.table([pa.array(c[1:], pa.string()) for c in columns], [c[0] for c in columns])


def _places(own: Sequence[str], wanted: Sequence[str], kind: str, name: str) -> np.ndarray:
    place = {each: at for at, each in enumerate(own)}
    if missing := [each for each in wanted if each not in place]:
        raise InputError(f"{name} has no scores for the {kind} {missing[0]!r}.")
    if extra := sorted(place.keys() - set(wanted)):
        raise InputError(f"{name} has the {kind} {extra[0]!r}, which the first file lacks.")
    return np.array([place[each] for each in wanted])
