"""The report's account of the test videos."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from twostream.inference.evaluation import MEASURE_NAMES, Evaluation
from twostream.inference.score_files import Scores
from twostream.objectives import metrics
from twostream.objectives.intervals import paired_interval
from twostream.report.drawing import STREAM_COLOURS, STREAM_NAMES, drawing, shorten
from twostream.report.page import Block, Picture, Table

_MOST_NAMED_CLASSES = 120
_MOST_BARS = 30


def headline(result: Evaluation, streams: Mapping[str, Scores]) -> Iterator[Block]:
    names = STREAM_NAMES | {"fused": f"Fused ({result.fusion})"}
    rows = [[names[s], *(table[s] for table in result.metrics.values())] for s in streams]
    note = (
        f"Split {result.split}: {result.videos:,} {result.subset} samples, each scored once as the "
        f"mean of {result.views} views (positions x crops)."
    )
    if failed := result.failed:
        of_test = result.unusable_test_videos
        note += f" Unusable videos left out: {len(failed)} in all, {of_test} from the test split."
    if leaked := result.groups_also_trained_on:
        note += f" Test groups that the lists also put in training, which flatters this: {leaked}."
    if "map" in result.metrics:
        note += " Top-1 counts a sample if all of its classes score above all the others."
    if "fused" in streams:
        note += f" {_gain(streams)} {result.flow_verdict or ''}"
    columns = ["Model", *(MEASURE_NAMES[measure] for measure in result.metrics)]
    yield Table("accuracy", f"{result.subset.title()} accuracy", columns, rows, note)
    if probes := result.probes:
        rows = [
            [probe, *(top1[s] for s in streams)]
            for probe, top1 in ({"none": result.metrics["top1"]} | probes).items()
        ]
        yield Table(
            "probes", "Top-1 on damaged input", ["Probe", *(names[s] for s in streams)], rows
        )
    if failed:
        rows = [[each["video"], each["reason"]] for each in failed]
        yield Table("unusable", "Unusable videos", ["Video", "Reason"], rows)


def _gain(streams: Mapping[str, Scores]) -> str:
    hits = {name: scores.hits() for name, scores in streams.items()}
    better = max(("rgb", "flow"), key=lambda name: hits[name].mean())
    gain = paired_interval(hits["fused"] - hits[better], streams["fused"].groups or ())
    return (
        f"Fused top-1 against {STREAM_NAMES[better]}, the better stream: {gain.mean:+.3f} "
        f"(95% interval {gain.low:+.3f} to {gain.high:+.3f}), which is {gain.verdict}."
    )


def by_class(
    streams: Mapping[str, Scores], thresholds: Mapping[str, Sequence[float]]
) -> Iterator[Block]:
    name, whole = list(streams.items())[-1]
    classes, targets, extra = whole.classes, whole.known_targets(), {}
    if whole.objective.has_thresholds:
        title, measure = "Average precision by class", metrics.average_precisions
        cuts = thresholds.get(name, [0.5] * len(classes))
        extra = {
            "F1": metrics.f1_scores(whole.values, targets, cuts),
            "At threshold": np.array(cuts),
        }
    else:
        title, measure = "Accuracy by class", metrics.class_accuracies
        counts = {each: metrics.confusion_matrix(s.values, targets) for each, s in streams.items()}
        yield from _confusions(counts, classes)
        rows = [[each, *row] for each, row in zip(classes, counts[name].tolist(), strict=True)]
        yield Table("confusion", "Confusion counts", ["True class", *classes], rows, shown=0)

    quality = {each: measure(scores.values, targets) for each, scores in streams.items()}
    tested = np.flatnonzero(targets.any(0))
    if "flow" in streams:
        yield _wins(quality, classes, tested, title.removesuffix(" by class").lower())
    rows = [
        [classes[c], int(targets[:, c].sum()), *(float(q[c]) for q in (quality | extra).values())]
        for c in sorted(tested.tolist(), key=lambda label: quality[name][label])
    ]
    columns = ["Class", "Samples", *(STREAM_NAMES[each] for each in streams), *extra]
    yield Table("classes", title, columns, rows, "The hardest classes come first.")


def _confusions(counts: dict[str, np.ndarray], classes: Sequence[str]) -> Iterator[Picture]:
    """Side by side while the classes are few; otherwise a large figure each."""
    size, note = len(classes), "Rows are true classes, in per cent; columns are predictions."
    side = min(max(2 + 0.11 * size, 3.6), 15)
    panels = [list(counts)] if size <= 15 else [[name] for name in reversed(counts)]
    for names in panels:
        with drawing(side * len(names) - 0.4 * (len(names) - 1), side, len(names)) as made:
            for axes, name in zip(made.axes, names, strict=True):
                shares = counts[name] / counts[name].sum(1, keepdims=True).clip(min=1)
                # The square root keeps rare confusions visible beside the diagonal.
                axes.imshow(shares**0.5, cmap="Blues", vmin=0, vmax=1)
                axes.set_title(STREAM_NAMES[name])
                if size <= _MOST_NAMED_CLASSES:
                    ticks = [shorten(each) for each in classes]
                    axes.set_xticks(range(size), ticks, rotation=90, fontsize=7)
                    axes.set_yticks(
                        range(size), ticks if name == names[0] else [""] * size, fontsize=7
                    )
                for row, column in np.argwhere(shares > 0) if size <= 15 else ():
                    share = shares[row, column]
                    colour = "white" if share > 0.35 else "black"
                    axes.text(
                        column,
                        row,
                        f"{share:.0%}"[:-1],
                        ha="center",
                        va="center",
                        size=7,
                        color=colour,
                    )
        suffix = "" if names == panels[0] else f"-{names[0]}"
        yield Picture(f"confusion{suffix}", "Confusion matrix", made.png, note)


def _wins(
    quality: dict[str, np.ndarray], classes: Sequence[str], tested: np.ndarray, measure: str
) -> Picture:
    lead = quality["flow"] - quality["rgb"]
    widest = sorted(tested, key=lambda label: -abs(lead[label]))[:_MOST_BARS]
    shown = sorted(widest, key=lambda label: lead[label])
    with drawing(7, 0.8 + 0.2 * len(shown)) as made:
        (axes,) = made.axes
        colours = [STREAM_COLOURS["flow" if lead[label] > 0 else "rgb"] for label in shown]
        axes.barh(range(len(shown)), lead[shown], color=colours)
        axes.set_yticks(range(len(shown)), [shorten(classes[label]) for label in shown])
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set(
            xlim=(-1, 1), xlabel=f"← RGB is better     difference in {measure}     flow is better →"
        )
    return Picture("stream-wins", "Which classes each stream wins", made.png)
