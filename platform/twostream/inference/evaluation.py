"""How good one model is on one subset: what `evaluate` and each run of a study give."""

from typing import Any

from twostream.config import Config
from twostream.datasets.sample import Subset

ByStream = dict[str, float | None]

MEASURE_NAMES = {
    "f1_10": "F1@10",
    "f1_25": "F1@25",
    "f1_50": "F1@50",
    "edit": "Edit",
    "frame_f1": "Frame F1",
    "frame_accuracy": "Frame accuracy",
    "map_50": "mAP@50",
    "map": "mAP",
    "macro_f1": "Macro F1",
    "top1": "Top-1",
    "top5": "Top-5",
    "mean_class": "Mean class",
}


class Evaluation(Config):
    model: str = ""  # The three places are filled in on reading, since the work folder may move.
    report: str | None = None
    scores: str = ""
    subset: Subset
    videos: int  # the samples that were scored
    events: int | None = None  # the true events in them, if the model finds events
    unusable_test_videos: int
    groups_also_trained_on: int
    failed: list[dict[str, str]]
    notes: tuple[str, ...]
    split: int
    views: str
    fusion: str | None
    flow_verdict: str | None  # whether flow was worth its cost, judged on held-out training data
    metrics: dict[str, ByStream]  # by measure
    probes: dict[str, ByStream]  # top-1, by probe

    def as_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"metrics"}) | self.metrics

    def for_tracking(self) -> dict[str, float]:
        prefix = "test" if self.subset == "test" else "val"
        return {f"{prefix}/videos": self.videos} | {
            f"{prefix}/{stream}/{measure}": value
            for measure, table in (self.metrics | self.probes).items()
            for stream, value in table.items()
            if value is not None
        }
