"""A table of class scores by video: ours as Parquet, another program's as CSV too."""

import csv
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from twostream.datasets.catalog import Catalog
from twostream.datasets.sample import Sample
from twostream.datasets.text import ListFile
from twostream.errors import InputError
from twostream.objectives import MULTI_LABEL, SINGLE_LABEL, Objective, objective_for, targets_of
from twostream.objectives.metrics import ranks
from twostream.storage import Location

STREAMS = ("rgb", "flow", "fused")  # what a model gives scores for
SCORE_PREFIX = "score:"  # so that a class may be called "label"
_ABOUT = ("video", "label", "group")
_NOVELTY = "novelty"
_MOST_CHARACTERS_A_ROW = 130_000


def whole_of(streams: Container[str]) -> str:
    """Which of a model's scores are those of the whole model."""
    return "fused" if "fused" in streams else "rgb"


@dataclass(frozen=True)
class Scores:
    videos: Sequence[str]  # the samples' ids
    classes: Sequence[str]
    values: np.ndarray  # [N,classes]: logits, of which log probabilities are one kind
    targets: np.ndarray | None = None  # bool [N,classes]
    groups: Sequence[str] | None = None
    objective: Objective = SINGLE_LABEL
    novelty: np.ndarray | None = None  # [N], of the whole model's scores; above 1 is unknown

    @classmethod
    def of(cls, samples: Sequence[Sample], catalog: Catalog, values: np.ndarray) -> Self:
        targets = targets_of([sample.labels for sample in samples], len(catalog.classes))
        ids, groups = [sample.id for sample in samples], [sample.group for sample in samples]
        objective = objective_for(catalog.multi_label)
        return cls(ids, catalog.classes, values, targets, groups, objective)

    def known_targets(self) -> np.ndarray:
        if self.targets is None:
            raise InputError("These scores need a `label` column, with each video's true class.")
        return self.targets

    def hits(self) -> np.ndarray:
        """[N]: 1 where the true classes have the best scores, else 0."""
        return (ranks(self.values, self.known_targets()) == 0).astype(float)

    def metrics(self, thresholds: Sequence[float] | None = None) -> dict[str, float]:
        return self.objective.metrics(self.values, self.known_targets(), thresholds)

    def label_names(self) -> list[str]:
        """Each sample's, joined by semicolons."""
        return [";".join(compress(self.classes, row)) for row in self.known_targets()]

    def aligned_with(self, other: "Scores", name: str) -> Self:
        """The same scores in the other's order of rows and columns."""
        rows = _places(self.videos, other.videos, "video", name)
        columns = _places(self.classes, other.classes, "class", name)
        targets = None if self.targets is None else self.targets[np.ix_(rows, columns)]
        groups = self.groups and [self.groups[row] for row in rows]
        values = self.values[np.ix_(rows, columns)]
        return replace(
            self,
            videos=other.videos,
            classes=other.classes,
            values=values,
            targets=targets,
            groups=groups,
            novelty=None if self.novelty is None else self.novelty[rows],
        )


def write_scores(file: Location, scores: Scores) -> None:
    columns: dict[str, Sequence | np.ndarray] = {"video": scores.videos}
    if scores.targets is not None:
        columns["label"] = scores.label_names()
    if scores.groups:
        columns["group"] = scores.groups
    if scores.novelty is not None:
        columns[_NOVELTY] = scores.novelty
    columns |= {SCORE_PREFIX + name: scores.values[:, at] for at, name in enumerate(scores.classes)}
    with file.writing() as path:
        pq.write_table(pa.table(columns, metadata={"objective": scores.objective.name}), path)


def read_scores(file: Location) -> Scores:
    """A column `video`, or else the first, names the video. `label` and `group` are optional."""
    if not file.is_file():
        raise InputError(f"There is no score file {file}.")
    table = _read_parquet(file) if file.name.lower().endswith(".parquet") else _read_csv(file)
    if table.num_rows == 0 or table.num_columns < 3:
        raise InputError(f"{file} needs a row for each video, and a column for each class.")
    novelty = None
    # In another program's file, whose classes have no prefix, a class may have this name.
    if table.column_names.count(_NOVELTY) == 1 and table.column_names[-1].startswith(SCORE_PREFIX):
        novelty, table = _numbers(table[_NOVELTY], _NOVELTY, file), table.drop_columns(_NOVELTY)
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
        values[:, place] = _numbers(table.column(at), classes[place], file)
    if (unusable := ~np.isfinite(values).all(1)).any():
        raise InputError(f"{file} lacks a finite score for {videos[unusable.argmax()]!r}.")
    targets = _targets(texts["label"], classes, file) if "label" in texts else None
    is_multi_label = (table.schema.metadata or {}).get(
        b"objective"
    ) == MULTI_LABEL.name.encode() or (targets is not None and targets.sum(1).max() > 1)
    objective = objective_for(is_multi_label)
    return Scores(videos, classes, values, targets, texts.get("group"), objective, novelty)


def _numbers(column: pa.ChunkedArray, name: str, file: Location) -> np.ndarray:
    try:
        return column.cast(pa.float64()).to_numpy()
    except pa.ArrowException as error:
        raise InputError(f"{file}, column {name!r}: {error}.") from None


def _targets(cells: Sequence[str], classes: Sequence[str], file: Location) -> np.ndarray:
    number_of = {name: number for number, name in enumerate(classes)}
    names = [[cell] if cell in number_of else str(cell).split(";") for cell in cells]
    if unknown := [name for own in names for name in own if name.strip() not in number_of]:
        raise InputError(f"{file} has the label {unknown[0]!r}, but no column for that class.")
    return targets_of([[number_of[name.strip()] for name in own] for own in names], len(classes))


def _read_parquet(file: Location) -> pa.Table:
    try:
        return pq.ParquetFile(pa.BufferReader(file.read_bytes())).read()
    except pa.ArrowInvalid:
        raise InputError(f"{file} is not a Parquet file.") from None


def _read_csv(file: Location) -> pa.Table:
    """The header is the first line to name two classes, so a title above it does no harm."""
    text = ListFile.read(file, _MOST_CHARACTERS_A_ROW)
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
