"""The videos to look at: the wrong ones, reached from the confusion matrix, and the suspects."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from twostream.datasets.sample import Sample
from twostream.inference.score_files import Scores, whole_of
from twostream.objectives import metrics
from twostream.report.blocks import Block, Case, Figure, Folded, Gallery, Opinion, Row, Rows, Table
from twostream.report.confidence import probabilities
from twostream.report.matrix import confusion_svg
from twostream.report.scores import own_first
from twostream.report.svg import STREAM_NAMES

_MOST_SIDE_BY_SIDE, _MOST_IN_A_MATRIX = 15, 110  # classes
_COMMONEST = 10


class Answers(NamedTuple):
    """One stream's, for each sample."""

    classes: Sequence[str]
    is_right: list[bool]
    label: list[int]  # the best class; where the stream is wrong, the best of the wrong classes
    probability: list[float]

    @classmethod
    def of(cls, scores: Scores) -> Self:
        is_right = scores.hits() == 1
        passed_over = scores.known_targets() & ~is_right[:, None]
        labels = np.where(passed_over, -np.inf, scores.values).argmax(1)
        sureness = probabilities(scores)[np.arange(len(labels)), labels]
        return cls(scores.classes, is_right.tolist(), labels.tolist(), sureness.tolist())

    def wrong_rows(self) -> list[int]:
        """The most confident first."""
        rows = (row for row, is_right in enumerate(self.is_right) if not is_right)
        return sorted(rows, key=lambda row: -self.probability[row])

    def opinion(self, who: str, row: int) -> Opinion:
        says = self.classes[self.label[row]]
        return Opinion(who, says, self.is_right[row], self.probability[row])


def about_clips(has_flow: bool) -> str:
    flow = (
        "Each clip has its optical flow on the right: white is still, red moves right, yellow "
        "down, blue left and violet up. "
    )
    return flow * has_flow + "To keep this page small, later cases may be listed without a clip."


def wrong_samples(
    streams: Mapping[str, Scores], samples: Sequence[Sample]
) -> tuple[Gallery, list[Table]]:
    """All that any stream gets wrong. The model's own most confident mistakes come first."""
    answers = {name: Answers.of(scores) for name, scores in streams.items()}
    final = whole_of(streams)
    classes, truths = streams[final].classes, streams[final].label_names()
    wrong = {name: answers[name].wrong_rows() for name in own_first(streams)}
    titles = {f"wrong-{name}": f"{STREAM_NAMES[name]}: all mistakes" for name in wrong}
    menu, cases = list(titles), []
    for row in dict.fromkeys(row for rows in wrong.values() for row in rows):
        labels, filters = samples[row].labels, {}
        opinions = [Opinion("True class", truths[row])]
        for name, own in answers.items():
            who, label, is_right = STREAM_NAMES[name], own.label[row], own.is_right[row]
            opinions.append(own.opinion(who, row))
            if not is_right:
                filters[f"wrong-{name}"] = titles[f"wrong-{name}"]
            if not is_right and not streams[name].objective.has_thresholds:
                title = f"{who}: “{truths[row]}” taken for “{classes[label]}”"
                filters[_cell_filter(name, labels[0], label)] = title
        if not answers[final].is_right[row]:
            filters |= {class_filter(c): f"Mistakes on “{classes[c]}”" for c in labels}
        titles |= filters
        cases.append(Case(samples[row], samples[row].id, opinions, list(filters)))

    def table(name: str) -> Table:
        own, columns = answers[name], ["Video", "True class", "Taken for", "Probability"]
        rows: Rows = [
            [samples[row].id, truths[row], classes[own.label[row]], own.probability[row]]
            for row in wrong[name]
        ]
        return Table("mistakes" + f"-{name}" * (name != final), "", columns, rows, shown=0)

    gallery = Gallery("mistakes", "The most confident mistakes", cases, titles, menu)
    return gallery, [table(name) for name in wrong]


def class_filter(label: int) -> str:
    return f"class-{label}"


def confusions(streams: Mapping[str, Scores], gallery: Gallery) -> Iterator[Block]:
    """A matrix for each stream, the model's own first."""
    final = whole_of(streams)
    classes, figures = streams[final].classes, []
    counts = {
        name: metrics.confusion_matrix(streams[name].values, streams[name].known_targets())
        for name in own_first(streams)
    }
    yield (
        "A confusion matrix counts the samples of each true class by the class that was predicted. "
        "Right answers lie on the blue diagonal. Click a red cell to watch its videos, or point "
        "at a cell or a name to read it in full."
    )
    for name, own in counts.items():
        suffix = f"-{name}" * (name != final)
        svg, note = _matrix(name, own, classes, gallery)
        figures.append(
            Figure(f"confusion{suffix}", f"Confusion matrix: {STREAM_NAMES[name]}", svg, note)
        )
    if len(classes) <= _MOST_SIDE_BY_SIDE:
        yield Row(figures)
    else:
        yield figures[0]
        yield from (Folded(figure.title, [figure]) for figure in figures[1:])
        yield _commonest(final, counts[final], classes, gallery)
    rows = [[each, *row] for each, row in zip(classes, counts[final].tolist(), strict=True)]
    yield Table("confusion", "", ["True class", *classes], rows, shown=0)


def suspects(found: Sequence[tuple[Sample, str, str, float]], has_flow: bool) -> Iterator[Block]:
    """Each has a sample, its label, the suggested label and its probability, likeliest first."""
    if not found:
        return
    yield (
        "The labels of these training and validation samples may be wrong. Each was scored by a "
        "classifier that had not seen it, nor other clips of its recording, and that preferred "
        f"another class. Some will just be hard. {about_clips(has_flow)}"
    )
    cases = [
        Case(
            s, s.id, [Opinion("Labelled", label), Opinion("Suggested", other, None, p)], ["suspect"]
        )
        for s, label, other, p in found
    ]
    yield Gallery("suspects", "The likeliest", cases, {"suspect": "All suspects"}, ["suspect"])
    rows = [(sample.id, label, other, p) for sample, label, other, p in found]
    yield Table("suspects", "", ["Video", "Label", "Suggested", "Probability"], rows, shown=0)


def _matrix(
    stream: str, counts: np.ndarray, classes: Sequence[str], gallery: Gallery
) -> tuple[str, str]:
    """The picture, and a note if it cannot hold every class."""
    confused = counts.sum(0) + counts.sum(1) - 2 * counts.diagonal()
    kept = sorted(np.argsort(-confused, kind="stable")[:_MOST_IN_A_MATRIX].tolist())
    shares, part = counts / counts.sum(1, keepdims=True).clip(min=1), np.ix_(kept, kept)
    svg = confusion_svg(
        counts[part],
        shares[part],
        [classes[label] for label in kept],
        lambda row, column: gallery.link(_cell_filter(stream, kept[row], kept[column])),
    )
    note = f"These are the {len(kept)} most confused of the {len(classes):,} classes."
    return svg, note * (len(kept) < len(classes))


def _commonest(stream: str, counts: np.ndarray, classes: Sequence[str], gallery: Gallery) -> Table:
    errors = counts - np.diag(counts.diagonal())
    cells = (divmod(at, len(classes)) for at in np.argsort(-errors, None)[:_COMMONEST].tolist())
    rows: Rows = [
        [classes[true], classes[taken], gallery.count(_cell_filter(stream, true, taken))]
        for true, taken in cells
        if errors[true, taken]
    ]
    columns = ["True class", "Taken for", "Samples"]
    return Table("commonest-confusions", "The commonest confusions", columns, rows)


def _cell_filter(stream: str, true: int, predicted: int) -> str:
    return f"{stream}-{true}-{predicted}"
