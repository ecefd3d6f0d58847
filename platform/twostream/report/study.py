"""A study's report."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from twostream.datasets.sample import Sample
from twostream.inference.score_files import Scores
from twostream.report import charts, svg
from twostream.report.axes import Axis
from twostream.report.blocks import (
    Block,
    Case,
    Figure,
    Gallery,
    Headline,
    Opening,
    Opinion,
    Section,
    Table,
)
from twostream.report.mistakes import Answers, about_clips
from twostream.report.page import write_report
from twostream.report.scores import counted, measure_terms, probe_table
from twostream.sampling.clip import ClipSource
from twostream.search.comparison import Comparison
from twostream.storage import Location

_VERDICT_COLOURS = {"better": "#009e73", "worse": "#d9352b"}
_TERMS = {
    "Variant": "One set of changes to the recipe. “RGB alone” and “flow alone” are the first "
    "variant's two streams: one sees the frames, and the other the motion between them.",
    "Spread": "The standard deviation of top-1 over the seeds, which start training differently.",
    "Difference": "The variant's top-1 minus the baseline's, on the same videos.",
    "From, To": "The 95% interval of that difference, from resampling the groups of videos.",
    "Verdict": "A difference whose interval holds zero is within the noise.",
}


class FirstRepeat(NamedTuple):
    """The runs with the first split and seed, whose mistakes the report shows."""

    scores: Mapping[str, Scores]  # by the comparison's row
    samples: Mapping[str, Sample]  # by id
    clips: ClipSource


def write_study_report(
    folder: Location,
    name: str,
    part: str,
    comparison: Comparison,
    runs: Sequence[dict[str, Any]],
    first: FirstRepeat,
) -> None:
    rows, keys = comparison.rows, ("variant", "split", "seed", "videos", "views")
    columns = ["Variant", "Top-1", "Spread", "Difference", "From", "To", "Verdict"]
    note, terms = "Top-1 is the mean over splits and seeds.", measure_terms(["top1"]) | _TERMS
    compared = Table("comparison", f"{part.title()} accuracy", columns, rows, note, terms)
    each_run = Table(
        "runs",
        "Top-1 of every run",
        [*map(str.title, keys), "RGB", "Flow", "Fused"],
        [[*(run[key] for key in keys), *run["top1"].values()] for run in runs],
        "A split is one division of the videos into training, validation and test. A video's "
        "scores are averaged over its views (moments x crops).",
    )
    sections = [
        Section("Comparison", [compared, _differences(comparison)]),
        Section("Probes", _probes(runs)),
        Section("Mistakes", _mistakes(first)),
        Section("Runs", [each_run]),
    ]
    write_report(folder, _opening(name, part, comparison, runs), sections, first.clips)


def _opening(
    name: str, part: str, comparison: Comparison, runs: Sequence[dict[str, Any]]
) -> Opening:
    baseline = next(row for row in comparison.rows if row.name == comparison.baseline)
    others = [row for row in comparison.rows if row is not baseline]
    best = max(others, key=lambda row: row.top1, default=None)
    variants, splits, seeds = (
        counted(len({run[key] for run in runs}), key) for key in ("variant", "split", "seed")
    )
    summary = (
        f"This study trained {variants} of a recipe, on {splits} with {seeds}, and compared them "
        f"on {part} videos with a baseline, {baseline.name}."
    )
    headlines = [Headline(f"{baseline.top1:.1%}", f"right, for {baseline.name}")]
    if best:
        headlines.insert(0, Headline(f"{best.top1:.1%}", f"right, for {best.name}", "fused"))
        summary += (
            f" Of the others, {best.name} does best. It differs from the baseline by "
            f"{100 * best.difference:+.1f} percentage points, which is {best.verdict}."
        )
    caution = (
        "Epochs and fusions were chosen on these same validation videos. Compare the rows with "
        "each other, and do not report them as accuracy."
    )
    return Opening(name, "Study", summary, headlines, warnings=[caution] * (part != "test"))


def _differences(comparison: Comparison) -> Figure:
    rows = {
        row.name: [
            charts.Mark(
                row.difference, _VERDICT_COLOURS.get(row.verdict, svg.MUTED), (row.low, row.high)
            )
        ]
        for row in comparison.rows
    }
    ends = [end for row in comparison.rows for end in (row.low, row.high)]
    keys = _VERDICT_COLOURS | {"within the noise": svg.MUTED}
    picture = charts.by_name(
        rows,
        Axis.around("top-1 minus the baseline's", ends),
        {verdict: svg.Key(colour) for verdict, colour in keys.items()},
    )
    return Figure("differences", "Differences and their intervals", picture)


def _mistakes(first: FirstRepeat) -> list[Block]:
    """The videos on which the variants disagree most come first."""
    answers = {name: Answers.of(scores) for name, scores in first.scores.items()}
    ids = {name: f"wrong-{number}" for number, name in enumerate(answers)}
    any_scores, cases = next(iter(first.scores.values())), []
    for row, truth in enumerate(any_scores.label_names()):
        if wrong := [ids[name] for name, own in answers.items() if not own.is_right[row]]:
            opinions = [own.opinion(name, row) for name, own in answers.items()]
            sample = first.samples[any_scores.videos[row]]
            cases.append(Case(sample, sample.id, [Opinion("True class", truth), *opinions], wrong))
    cases.sort(key=lambda case: abs(len(case.filters) - len(answers) / 2))
    titles = {each: f"{name}: all mistakes" for name, each in ids.items()}
    about = "These videos were taken for another class in a run with the first split and seed. "
    gallery = Gallery("mistakes", "Where the variants disagree most", cases, titles, list(titles))
    rows = [[case.title, *(each.says for each in case.opinions)] for case in cases]
    file = Table("mistakes", "", ["Video", "True class", *answers], rows, shown=0)
    return [about + about_clips(bool(first.clips.flow_layers)), gallery, file] if cases else []


def _probes(runs: Sequence[dict[str, Any]]) -> list[Table]:
    repeats: dict[tuple[str, str], list[list[float | None]]] = defaultdict(list)
    for run in runs:
        for probe, top1 in run["probes"].items():
            repeats[run["variant"], probe].append(list(top1.values()))
    rows = [
        [*names, *(None if None in stream else fmean(stream) for stream in zip(*each, strict=True))]
        for names, each in repeats.items()
    ]
    return [probe_table(["Variant", "Probe", "RGB", "Flow", "Fused"], rows)] if rows else []
