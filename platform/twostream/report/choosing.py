"""The report's account of training and of the sweep, none of it from test samples."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.ticker import MaxNLocator

from twostream.inference.fuse import fuse
from twostream.inference.score_files import Scores
from twostream.inference.tables import Cell
from twostream.objectives import metrics
from twostream.report.drawing import STREAM_COLOURS, STREAM_NAMES, drawing
from twostream.report.page import Block, Picture, Table
from twostream.search.outcomes import Outcome
from twostream.training.task import Epoch


def curves(histories: Mapping[str, Sequence[Epoch]]) -> Picture:
    panels: tuple[tuple[str, str, str], ...] = (
        ("Loss", "train/loss", "val/log_loss"),
        ("Top-1", "train/top1", "val/top1"),
    )
    if "weight/rgb" in histories.get("fused", [{}])[0]:
        panels += (("Learned RGB weight", "", "weight/rgb"),)
    with drawing(9.6, 3, len(panels)) as made:
        for axes, (title, *keys) in zip(made.axes, panels, strict=True):
            for name, history in histories.items():
                for key, line in zip(keys, (".--", ".-"), strict=True):
                    values = [epoch.get(key, np.nan) for epoch in history]
                    label = STREAM_NAMES[name] if key == keys[1] else None
                    axes.plot(
                        range(1, len(values) + 1),
                        values,
                        line,
                        color=STREAM_COLOURS[name],
                        label=label,
                    )
            axes.set(title=title, xlabel="epoch")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        made.axes[0].legend()
    return Picture("curves", "Training", made.png, "Solid: validation. Dashed: training.")


def trials(outcomes: Sequence[Outcome], winner: Outcome) -> Iterator[Block]:
    ranked = sorted(outcomes, key=lambda outcome: outcome.cost)
    best: dict[str, Outcome] = {}
    for outcome in ranked:
        best.setdefault(outcome.name if outcome.is_baseline else str(outcome.fusion), outcome)

    columns = ["Candidate", "Log loss", "Top-1", "RGB weight", "Flow weight", "Settings"]
    note = f"On held-out samples. Chosen: {winner.name} ({winner.fusion})."
    rows = [_row(name, outcome) for name, outcome in best.items()]
    yield Table("fusions", "The best of each fusion", columns, rows, note)
    rows = [_row(f"{outcome.name} {outcome.fusion}", outcome) for outcome in ranked]
    yield Table("trials", "All trials", columns, rows, shown=0)

    with drawing(9.6, 3, 2) as made:
        by_k, by_trial = made.axes
        for place, (name, outcome) in enumerate(best.items()):
            ks = range(1, len(outcome.top_k) + 1)
            by_k.plot(ks, outcome.top_k, ".--" if outcome.is_baseline else ".-", color=f"C{place}")
            same = (
                [outcome]
                if outcome.is_baseline
                else [o for o in ranked if o.fusion == name and not o.is_baseline]
            )
            by_trial.plot(
                [o.log_loss for o in same], [place] * len(same), "o", color=f"C{place}", alpha=0.6
            )
        by_k.set(title="Top-K of each fusion's best trial", xlabel="K", xticks=range(1, 6))
        by_trial.set(title="Log loss of every trial", xlim=(0, None), ylim=(len(best) - 0.5, -0.5))
        by_trial.set_yticks(range(len(best)), list(best))
    yield Picture("fusions", "Fusions compared", made.png, "On held-out samples; colours match.")


def _row(name: str, outcome: Outcome) -> list[Cell]:
    settings = ", ".join(
        f"{key.rpartition('.')[2]} {value:.2g}"
        if isinstance(value, float)
        else f"{key.rpartition('.')[2]} {value}"
        for key, value in outcome.params.items()
        if key not in ("model.fusion", "model.rgb_weight")
    )
    weights = (outcome.metrics.get(f"weight/{stream}") for stream in ("rgb", "flow"))
    stopped = " (stopped early)" * outcome.stopped_early
    return [name, outcome.log_loss, outcome.metrics.get("val/top1"), *weights, settings + stopped]


def weight_curve(rgb: Scores, flow: Scores) -> Picture:
    weights, labels = np.linspace(0, 1, 41), rgb.known_targets()
    with drawing(6, 2.8) as made:
        (axes,) = made.axes
        for label in ("logits", "probabilities"):
            mixed = (fuse([rgb, flow], [w, 1 - w], label).values for w in weights)
            axes.plot(weights, [metrics.top_k(each, labels, 1) for each in mixed], label=label)
        axes.set(xlabel="RGB weight (0: flow alone, 1: RGB alone)", ylabel="top-1")
        axes.legend(title="weighted mean of")
    note = f"On {len(labels)} held-out samples, without temperatures."
    return Picture("stream-weight", "Accuracy against stream weight", made.png, note)
