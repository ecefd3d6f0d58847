"""Each kind of network is trained, saved, scored from the store, and asked about raw frames.

Its answers on the GPU must be those that the CPU gives with the same weights.
"""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.gpu_check.clips import TIMES, frames_of
from benchmarks.gpu_check.setting import CPUS, Setting
from benchmarks.gpu_check.without_ray import local_job
from twostream.job.job import Job
from twostream.stages.saving import final_model, unfitted
from twostream.stages.train import train
from twostream.stages.train.tasks import Model

if TYPE_CHECKING:
    from torch import Tensor

HEADER = "Network", "Seconds", "Predicted against scored", "Features against the CPU's"
_TOLERANCE = 0.1  # Sums in 16 bits stay well within it, and a wrong layout or weight does not.
_BRIEFLY = [
    f"train.{phase}.{setting}"
    for phase in ("rgb", "flow", "fused")
    for setting in ("epochs=1", "batch_size=8", "lr=1e-4")
]


def _both(*settings: str) -> list[str]:
    return [f"model.{stream}.{each}" for stream in ("rgb", "flow") for each in settings]


# The recipe, its overrides, and those that shrink it for a rehearsal.
KINDS: dict[str, tuple[str, list[str], list[str]]] = {
    "timm": (
        "hybrid",
        ["model.fusion=cross_attention", "model.end_to_end=true"],
        _both("backbone=test_resnet", "size=32"),
    ),
    "frozen": (
        "clips",
        ["model.rgb.backbone={xclip}"],
        ["model.flow.backbone=test_resnet", "model.flow.size=64"],
    ),
    "transformers": ("hybrid", _both("backbone={xclip}", "length=8"), _both("size=64")),
    "torchvision": (
        "hybrid",
        _both("backbone=torchvision:r2plus1d_18", "length=4", "size=112"),
        _both("size=32"),
    ),
    "i3d": ("i3d", ["data.fps=null", *_both("length=16")], _both("size=64")),
    "slowfast": ("slowfast", [], ["model.rgb.size=64"]),
    "c3d": ("c3d", [], []),
    "cnn_m": ("two-stream-2014", ["model.fusion=mean", "evaluate.crops=1"], _both("size=64")),
}


def check(kind: str, setting: Setting, folder: Path) -> list[list[str]]:
    import torch

    from twostream.inference.computed_clip import computed_clip
    from twostream.inference.predictor import Predictor
    from twostream.inference.scoring import embed_views
    from twostream.sampling.timing import Timing
    from twostream.stages.scoring import score_samples

    began, (recipe, own, tiny) = time.perf_counter(), KINDS[kind]
    overrides = [each.format(xclip=_xclip_folder(setting, folder)) for each in own]
    with _trained(recipe, overrides, tiny, setting, folder) as (job, model):
        test = model.data.usable.test
        scores = score_samples(job, model, test)["rgb"]
    frames = dict(enumerate(frames_of(test[0].video, setting)))

    ours = Predictor(model.folder, setting.device)
    card, views = ours.card, ours.views
    timing = Timing.of(TIMES, card.fps, card.flow_step)
    clip = computed_clip(card.model, views, timing, lambda _: frames, ours.estimator)
    best = ours.classify(clip, top=1)["streams"]["rgb"][0]
    scored = torch.from_numpy(scores.values[0]).softmax(0)[ours.classes.index(best["label"])]
    gap, seconds = abs(best["probability"] - scored.item()), time.perf_counter() - began
    assert np.isfinite(gap), "its probabilities are not finite"

    features = (
        [embed_views(encoder, clip, views)[0] for encoder in each.encoders.values()]
        for each in (ours, Predictor(model.folder, "cpu"))
    )
    return [[f"`{kind}`", f"{seconds:.0f}", f"{gap:.3f}", _agreement(*features)]]


def check_events(setting: Setting, folder: Path) -> list[list[str]]:
    import torch

    from twostream.inference.dense import dense_features
    from twostream.inference.detector import Detector
    from twostream.inference.video_input import OpenVideo

    began = time.perf_counter()
    overrides = [f"data.splits={folder}/events.csv", "events.folds=2", "events.window=8"]
    overrides += ["train.temporal.epochs=1", "train.temporal.min_epoch_samples=32"]
    overrides += ["data.fps=null"]  # It shares the store of the other checks.
    tiny = _both("backbone=test_resnet", "size=64")
    with _trained("events", overrides, tiny, setting, folder) as (_, model):
        frames = frames_of(model.data.usable.test[0].video, setting)
    video = OpenVideo(TIMES, lambda rows: iter(frames[list(rows)]))

    ours, on_cpu = (Detector(model.folder, device) for device in (setting.device, "cpu"))
    features = torch.cat(list(dense_features(ours, video, ours.events.step)))
    ours.events_in([features], video.seconds)
    seconds = time.perf_counter() - began
    logits = (each.model.temporal.logits([features.to(each.device)]) for each in (ours, on_cpu))
    agreement = _agreement(*(list(each.values()) for each in logits))
    return [["`events`", f"{seconds:.0f}", "", agreement]]


@contextmanager
def _trained(
    recipe: str, overrides: Sequence[str], tiny: Sequence[str], setting: Setting, folder: Path
) -> Iterator[tuple[Job, Model]]:
    import torch

    torch.set_num_threads(CPUS)
    overrides = [
        f"data.splits={folder}/few.csv",
        *_BRIEFLY,
        *overrides,
        *(tiny if setting.is_rehearsal else ()),
    ]
    with local_job(recipe, overrides, setting, folder) as job:
        yield job, final_model(job, train(job), unfitted(job))


def _agreement(ours: Sequence["Tensor"], on_cpu: Sequence["Tensor"]) -> str:
    """The largest distance between two of them, as a share of the length of the CPU's."""
    pairs = zip(ours, on_cpu, strict=True)
    share = np.max([((a.cpu() - b).norm() / b.norm()).item() for a, b in pairs])
    assert share <= _TOLERANCE, f"its outputs are {share:.0%} from the CPU's"
    return f"{share:.1%}"


def _xclip_folder(setting: Setting, folder: Path) -> Path:
    """What transformers assumes of X-CLIP is the published base model."""
    tiny = {"hidden_size": 24, "num_attention_heads": 2, "num_hidden_layers": 2, "image_size": 64}
    config = {"model_type": "xclip", "vision_config": tiny if setting.is_rehearsal else {}}
    (folder / "xclip").mkdir(exist_ok=True)
    (folder / "xclip/config.json").write_text(json.dumps(config))
    return folder / "xclip"
