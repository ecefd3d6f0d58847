"""The report's account of the sweep, none of it from test samples."""

from collections.abc import Mapping, Sequence

import numpy as np

from twostream.inference.evaluation import MEASURE_NAMES
from twostream.inference.fuse import fuse
from twostream.inference.score_files import Scores
from twostream.inference.tables import Cell
from twostream.objectives import metrics
from twostream.report import charts, svg
from twostream.report.axes import Axis
from twostream.report.blocks import Figure, Folded, Headline, Row, Section, Table
from twostream.report.charts import Mark, Series
from twostream.report.scores import counted, measure_terms
from twostream.report.svg import Key
from twostream.search.outcomes import Outcome, why_chosen

FUSIONS = {
    "mean": "a weighted mean of the two streams' scores",
    "late": "a weighted mean of the two streams' scores, each calibrated first",
    "svm": "a support vector machine on the two streams' scores",
    "concat": "a network on both streams' features, side by side",
    "cross_attention": "a network in which each stream's features attend to the other's",
    "weighted": "a classifier on a learned weighted sum of the streams' features",
    "gated": "a learned gate that mixes the streams' features, anew for each video",
}
_TERMS = {
    "average": "Both streams' probabilities, averaged with nothing fitted.",
    "rgb-alone": "The RGB stream by itself.",
    "flow-alone": "The flow stream by itself.",
    "combine": "Whether a mean is taken of probabilities or of logits, which are the raw scores.",
    "lr": "The learning rate. Like dropout and weight_decay, it governs how the fusion trains.",
    "threshold": "The probability above which a class counts as present.",
    "switch_cost": "How much evidence it takes to start or end an event.",
    "min_duration": "Events of fewer seconds than this are dropped, unless their class is brief.",
}
_MOST_DOTS = 200  # of each fusion


def section(
    outcomes: Sequence[Outcome], winner: Outcome, is_pinned: bool, streams: Sequence[Scores] = ()
) -> Section:
    """`streams` are the RGB and flow scores of the held-out samples, if they were saved."""
    ranked = sorted(outcomes, key=lambda outcome: outcome.cost)
    by_fusion: dict[str, list[Outcome]] = {}
    for outcome in ranked:
        by_fusion.setdefault(_candidate(outcome), []).append(outcome)
    best = {name: winner if winner in own else own[0] for name, own in by_fusion.items()}
    everything = {f"{o.name} {o.fusion}" if not o.is_baseline else o.name: o for o in ranked}

    terms = {"Log loss": "How little probability the true classes were given. Lower is better."}
    if winner.event_scores:
        terms = {"Mean F1": "The mean of the four F1 scores, which the sweep maximises."}
        terms |= measure_terms(list(winner.event_scores))
    terms["Weights"] = "Each stream's share in the answer, where the fusion has such a thing."
    shown = [*best, *(key.rpartition(".")[2] for each in best.values() for key in each.params)]
    meanings = _TERMS | {name: f"{how[0].upper()}{how[1:]}." for name, how in FUSIONS.items()}
    terms |= {name: meanings[name] for name in shown if name in meanings}
    figures = [_every_trial(by_fusion, winner)]
    figures += [_top_k(best)] if winner.top_k else []
    figures += [_weight_curve(*streams)] if streams else []
    tried = " and of turning scores into events" if winner.event_scores else ""
    trials = counted(sum(not each.is_baseline for each in outcomes), "trial")
    return Section(
        "Sweep",
        [
            f"The sweep compared ways of fusing the streams{tried}, in {trials}. Each trial is one "
            "set of settings, scored on held-out samples: training or validation samples that it "
            "did not learn from. No test sample had a say.",
            f"It chose {_candidate(winner)}: {why_chosen(winner, outcomes, is_pinned)}",
            _table("fusions", "The best of each fusion", best, winner, terms),
            Row(figures),
            Folded("All trials", [_table("trials", "Best first", everything, winner, {})]),
        ],
    )


def headlines(winner: Outcome) -> list[Headline]:
    if winner.event_scores:
        return [Headline(f"{1 - winner.cost:.2f}", "mean F1, on held-out recordings", "fused")]
    return [Headline(f"{winner.top_k[0]:.1%}", "right, on held-out samples", "fused")]


def _candidate(outcome: Outcome) -> str:
    return outcome.name if outcome.is_baseline else outcome.fusion or "one stream"


def _measures(outcome: Outcome) -> dict[str, float]:
    """The first is the one that the sweep goes by."""
    if scores := outcome.event_scores:
        return {"Mean F1": 1 - outcome.cost} | {MEASURE_NAMES[k]: v for k, v in scores.items()}
    return {"Log loss": outcome.log_loss, "Top-1": outcome.top_k[0]}


def _table(
    name: str, title: str, named: Mapping[str, Outcome], winner: Outcome, terms: Mapping[str, str]
) -> Table:
    columns = ["Candidate", *_measures(winner), "RGB weight", "Flow weight", "Settings"]
    rows = [[candidate, *_row(outcome)] for candidate, outcome in named.items()]
    return Table(name, title, columns, rows, "", terms, list(named.values()).index(winner))


def _row(outcome: Outcome) -> list[Cell]:
    settings = ", ".join(
        f"{key.rpartition('.')[2]}={f'{value:.2g}' if isinstance(value, float) else value}"
        for key, value in outcome.params.items()
        if key not in ("model.fusion", "model.rgb_weight")
    )
    weights = (outcome.metrics.get(f"weight/{stream}") for stream in ("rgb", "flow"))
    stopped = " (stopped early)" * outcome.stopped_early
    return [*_measures(outcome).values(), *weights, settings + stopped]


def _every_trial(by_fusion: Mapping[str, Sequence[Outcome]], winner: Outcome) -> Figure:
    measure, *_ = _measures(winner)
    rows = {
        name: [
            Mark(_measures(outcome)[measure], svg.colour(number), is_ringed=outcome == winner)
            for place, outcome in enumerate(own)
            if place < _MOST_DOTS or outcome == winner
        ]
        for number, (name, own) in enumerate(by_fusion.items())
    }
    better = "higher" if winner.event_scores else "lower"
    values = [mark.value for marks in rows.values() for mark in marks]
    x = Axis.around(f"{measure} ({better} is better)", values)
    picture = charts.by_name(rows, x, {"chosen": Key(svg.INK, "ring")})
    return Figure("fusions", "Every trial", picture, "A dot is a trial.")


def _top_k(best: Mapping[str, Outcome]) -> Figure:
    colours = {name: svg.colour(number) for number, name in enumerate(best)}
    series = [Series(enumerate(best[name].top_k, 1), c, "box") for name, c in colours.items()]
    x = Axis("K", 0.5, max(len(each.top_k) for each in best.values()) + 0.5, is_whole=True)
    keys = {name: Key(colour) for name, colour in colours.items()}
    note = "The share of held-out samples whose true class is among the K that score highest."
    picture = charts.plot(series, x, Axis("top-K", 0, 1), keys)
    return Figure("top-k", "Top-K of each fusion's best trial", picture, note)


def _weight_curve(rgb: Scores, flow: Scores) -> Figure:
    weights, targets = np.linspace(0, 1, 41).tolist(), rgb.known_targets()

    def top1(weight: float, combine: str) -> float:
        return metrics.top_k(fuse([rgb, flow], [weight, 1 - weight], combine).values, targets, 1)

    series = [
        Series([(w, top1(w, "probabilities")) for w in weights], svg.colour(1)),
        Series([(w, top1(w, "logits")) for w in weights], svg.INK, "dashed"),
    ]
    keys = {"mean of probabilities": Key(svg.colour(1), "line")}
    keys["mean of logits (raw scores)"] = Key(svg.INK, "dashed")
    x = Axis("RGB weight (0 is flow alone, 1 is RGB alone)", 0, 1)
    note = f"A plain weighted mean of the streams, on {counted(len(targets), 'held-out sample')}."
    picture = charts.plot(series, x, Axis("top-1", 0, 1), keys)
    return Figure("stream-weight", "Accuracy against stream weight", picture, note)
