"""The report's account of training."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from twostream.inference.tables import Cell
from twostream.report import charts
from twostream.report.axes import Axis
from twostream.report.blocks import Block, Figure, Folded, Row, Section, Table
from twostream.report.charts import Series
from twostream.report.svg import INK, MUTED, STREAM_COLOURS, STREAM_NAMES, Key
from twostream.training.task import Epoch, kept_epoch


class Network(NamedTuple):
    """One that was trained."""

    stream: str
    samples: int
    history: Sequence[Epoch]
    is_frozen: bool = False
    fold: int | None = None  # set if it is a temporal network

    @property
    def title(self) -> str:
        part = ", head only" if self.is_frozen else ""
        return STREAM_NAMES[self.stream] + (
            part if self.fold is None else f" temporal, fold {self.fold + 1}"
        )


_EPOCHS = {
    "Epochs": "Rounds of training, each usually one pass over the training samples.",
    "Kept epoch": "The one whose weights and figures count: that with the least validation loss "
    "or, without validation samples, the last.",
}
_LOSS = "How little probability the true classes were given. Lower is better."
_VALIDATION = "Samples that are held out from training, for making choices without the test ones."
_HEAD = "The network is frozen: it stays as it came, and only a classifier on top is fitted."
_TEMPORAL = (
    "A temporal network turns features over time into each moment's scores, and its samples are "
    "windows of the recordings. One is trained for each fold, which holds out some of the "
    "recordings, and the model averages them."
)


def section(final: Sequence[Network], before_refit: Sequence[Network] = ()) -> Section:
    """`final` are the networks of the saved model."""
    blocks: list[Block] = []
    if before_refit:
        blocks.append(
            f"This model is a refit. A first training, on {before_refit[0].samples:,} samples, "
            "held out the validation samples. Once every choice was made, the networks were "
            f"trained again from the start, on all {final[0].samples:,}. This refit is what was "
            "saved, so it has no validation figures."
        )
    blocks += _account(final, "")
    if before_refit:
        title = "The first training, on which the choices were made"
        blocks.append(Folded(title, list(_account(before_refit, "first-"))))
    return Section("Training", blocks)


def _account(networks: Sequence[Network], prefix: str) -> Iterator[Block]:
    if not networks:
        return
    streams = [each for each in networks if each.fold is None and not each.is_frozen]
    temporal = [each for each in networks if each.fold is not None]
    of_epochs = _EPOCHS if streams or temporal else {}
    measures, terms = {"train/loss": "Training loss"}, of_epochs | {"Loss": _LOSS}
    if any("val/log_loss" in each.history[0] for each in networks):
        measures |= {"val/log_loss": "Validation loss", "val/top1": "Validation top-1"}
        terms["Validation"] = _VALIDATION
    terms |= {"Head only": _HEAD} if any(each.is_frozen for each in networks) else {}
    terms |= {"Temporal": _TEMPORAL} if temporal else {}

    def row(network: Network) -> list[Cell]:
        kept = kept_epoch(network.history)
        epochs = [None] * len(of_epochs) if network.is_frozen else [len(network.history), kept + 1]
        return [network.title, network.samples, *epochs, *map(network.history[kept].get, measures)]

    columns = ["Network", "Samples", *of_epochs, *measures.values()]
    yield Table(f"{prefix}training", "Networks", columns, list(map(row, networks)), terms=terms)

    panels = [
        (streams, "curves", "Loss", "train/loss", "val/log_loss"),
        (streams, "curves-top1", "Top-1", "train/top1", "val/top1"),
        (streams, "curves-weight", "Learned RGB weight", "weight/rgb", ""),
        (temporal, "temporal-curves", "Loss of the temporal networks", "train/loss", ""),
        (temporal, "temporal-accuracy", "Their frame accuracy in training", "train/top1", ""),
    ]
    yield Row(
        [
            Figure(prefix + name, title, _curves(drawn, *keys))
            for own, name, title, *keys in panels
            if (drawn := [each for each in own if keys[0] in each.history[0]])
        ]
    )


def _curves(networks: Sequence[Network], of_training: str, of_validation: str) -> str:
    series, values, is_validated = [], [], False
    for network in networks:
        colour, history = STREAM_COLOURS[network.stream], network.history
        lines = [
            [(number, epoch[key]) for number, epoch in enumerate(history, 1)]
            for key in (of_training, of_validation)
            if key in history[0]
        ]
        *others, main = lines
        series += [Series(line, colour, "dashed") for line in others]
        series += [Series(main, colour), Series([main[kept_epoch(history)]], colour, "ring")]
        values += [value for line in lines for _, value in line]
        is_validated |= bool(others)
    keys = charts.stream_keys(each.stream for each in networks) | {"kept epoch": Key(INK, "ring")}
    if is_validated:
        keys |= {"validation": Key(MUTED, "line"), "training": Key(MUTED, "dashed")}
    x = Axis("epoch", 1, max(len(each.history) for each in networks), is_whole=True)
    y = Axis.around("loss", values) if of_training == "train/loss" else Axis("share", 0, 1)
    return charts.plot(series, x, y, keys)
