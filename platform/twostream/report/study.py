"""A study's report."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from twostream.report.drawing import drawing, shorten
from twostream.report.page import Block, Picture, Table, write_report
from twostream.search.comparison import Comparison
from twostream.storage import Location


def write_study_report(
    folder: Location, name: str, part: str, comparison: Comparison, runs: Sequence[dict[str, Any]]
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
        f"Differences are from {comparison.baseline}, on the same {part} videos. "
        "Their 95% intervals come from resampling groups of videos."
    )
    columns = ["Variant", "Top-1", "Spread", "Difference", "From", "To", "Verdict"]
    keys = ("variant", "split", "seed", "videos", "views")
    each_run = [[*(run[key] for key in keys), *run["top1"].values()] for run in runs]
    blocks: tuple[Block, ...] = (
        Table("comparison", f"{part.title()} accuracy", columns, rows, note, shown=len(rows)),
        Picture("differences", "Differences and their intervals", made.png),
        *_probes(runs),
        Table(
            "runs",
            "Every run",
            [*map(str.title, keys), "RGB", "Flow", "Fused"],
            each_run,
            shown=200,
        ),
    )
    write_report(folder, f"{name}: study", f"{len(runs)} runs.", blocks)


def _probes(runs: Sequence[dict[str, Any]]) -> list[Table]:
    repeats: dict[tuple[str, str], list[list[float | None]]] = defaultdict(list)
    for run in runs:
        for probe, top1 in run["probes"].items():
            repeats[run["variant"], probe].append(list(top1.values()))
    rows = [
        [*names, *(None if None in stream else fmean(stream) for stream in zip(*each, strict=True))]
        for names, each in repeats.items()
    ]
    columns = ["Variant", "Probe", "RGB", "Flow", "Fused"]
    return [Table("probes", "Mean top-1 under probes", columns, rows, shown=200)] if rows else []
