"""The sections on a classifier's test samples."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from twostream.datasets.sample import Sample
from twostream.inference.evaluation import Evaluation
from twostream.inference.score_files import Scores, whole_of
from twostream.objectives import metrics
from twostream.report import charts, confidence, mistakes, scores
from twostream.report.axes import Axis
from twostream.report.blocks import Block, Figure, Gallery, Row, Rows, Section, Table
from twostream.report.svg import STREAM_COLOURS, STREAM_NAMES, Key

_MOST_LEADS = 14


def sections(
    result: Evaluation,
    streams: Mapping[str, Scores],
    samples: Sequence[Sample],
    thresholds: Mapping[str, Sequence[float]],
) -> list[Section]:
    whole = streams[whole_of(streams)]
    gallery, files = mistakes.wrong_samples(streams, samples)
    looking: list[Block] = [*files]
    if not whole.objective.has_thresholds:
        looking += mistakes.confusions(streams, gallery)
    if gallery.cases:
        about = "Under each video are the streams' answers, with their probabilities."
        looking += [f"{about} {mistakes.about_clips('flow' in streams)}", gallery]
    else:
        looking.append(f"Every {result.subset} sample was right.")
    return [
        Section("Scores", [*scores.tables(result), *scores.gain(result, streams)]),
        Section("Mistakes", looking),
        Section("Classes", [Row(list(_by_class(streams, thresholds, gallery)))]),
        Section("Confidence", list(confidence.blocks(streams))),
    ]


def _by_class(
    streams: Mapping[str, Scores], thresholds: Mapping[str, Sequence[float]], gallery: Gallery
) -> Iterator[Block]:
    whole = streams[name := whole_of(streams)]
    classes, targets, extra, terms = whole.classes, whole.known_targets(), {}, {}
    title, measure = "Accuracy", metrics.class_accuracies
    if whole.objective.has_thresholds:
        title, measure = "Average precision", metrics.average_precisions
        cuts = thresholds.get(name, [0.5] * len(classes))
        extra = {
            "F1": metrics.f1_scores(whole.values, targets, cuts),
            "At threshold": np.array(cuts),
        }
        terms = {"At threshold": "The probability from which the model reports the class."}

    quality = {each: measure(own.values, targets) for each, own in streams.items()}
    tested = np.flatnonzero(targets.any(0)).tolist()
    rows: Rows = [
        [
            classes[label],
            int(targets[:, label].sum()),
            *(float(column[label]) for column in (quality | extra).values()),
            gallery.count(mistakes.class_filter(label)),
        ]
        for label in sorted(tested, key=lambda label: quality[name][label])
    ]
    columns = ["Class", "Samples", *(STREAM_NAMES[each] for each in streams), *extra, "Mistakes"]
    yield Table("classes", f"{title} by class", columns, rows, "The hardest come first.", terms)
    if "flow" in streams:
        lead = quality["flow"] - quality["rgb"]
        if leads := {classes[label]: float(lead[label]) for label in tested if lead[label]}:
            yield _wins(leads, title.lower())


def _wins(leads: Mapping[str, float], measure: str) -> Figure:
    widest = sorted(leads, key=lambda name: -abs(leads[name]))[:_MOST_LEADS]
    colours = {False: STREAM_COLOURS["rgb"], True: STREAM_COLOURS["flow"]}
    svg = charts.by_name(
        {
            name: [charts.Mark(leads[name], colours[leads[name] > 0], (0, leads[name]))]
            for name in sorted(widest, key=leads.__getitem__)
        },
        Axis(f"flow's {measure} minus RGB's", -1, 1),
        {"RGB is better": Key(colours[False]), "Flow is better": Key(colours[True])},
    )
    return Figure("stream-wins", "Which classes each stream wins", svg, "Where they differ most.")
