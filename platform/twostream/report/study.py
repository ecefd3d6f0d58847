"""A study's report."""

from collections.abc import Sequence
from typing import Any

from twostream.report.drawing import drawing, shorten
from twostream.report.page import Picture, Table, write_report
from twostream.search.comparison import Comparison
from twostream.storage import Location


def write_study_report(
    folder: Location, name: str, comparison: Comparison, runs: Sequence[dict[str, Any]]
) -> None:
    rows = comparison.rows
    with drawing(7, 0.9 + 0.28 * len(rows)) as made:
        (axes,) = made.axes
        axes.axvline(0, color="grey", linewidth=0.8)
        axes.hlines(range(len(rows)), [row.low for row in rows], [row.high for row in rows])
        axes.plot([row.difference for row in rows], range(len(rows)), "o")
        axes.set_yticks(range(len(rows)), [shorten(row.name) for row in rows])
        axes.set(xlabel=f"top-1 minus that of {comparison.baseline}", ylim=(len(rows) - 0.5, -0.5))

    note = (
        f"Top-1 is the mean over splits and seeds, and spread its standard deviation over seeds. "
        f"Differences are from {comparison.baseline}, the better single stream, on the same test "
        "videos. Their 95% intervals come from resampling groups of videos."
    )
    columns = ["Variant", "Top-1", "Spread", "Difference", "From", "To", "Verdict"]
    keys = ("variant", "split", "seed", "videos", "views")
    each_run = [[*(run[key] for key in keys), *run["top1"].values()] for run in runs]
    blocks = (
        Table("comparison", "Test accuracy", columns, rows, note, shown=len(rows)),
        Picture("differences", "Differences and their intervals", made.png),
        Table(
            "runs",
            "Every run",
            [*map(str.title, keys), "RGB", "Flow", "Fused"],
            each_run,
            shown=200,
        ),
    )
    write_report(folder, f"{name}: study", f"{len(runs)} runs.", blocks)
