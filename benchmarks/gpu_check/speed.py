"""`hybrid`'s streams, against a plain PyTorch loop over JPEG files."""

from dataclasses import replace
from pathlib import Path
from statistics import mean

from benchmarks.gpu_check.setting import CPUS, Setting, against_goal
from benchmarks.gpu_check.without_ray import local_job
from twostream.exchange.rawframes_export import export_rawframes
from twostream.stages.train import train
from twostream.storage import locate
from twostream.store.reader import Store

HEADER = "Samples a second", "A plain loop", "twostream", "Speed", "Of our time, waiting for data"
_SPEED_GOAL, _WAITING_GOAL = 2, 0.1
_TINY = [f"model.{s}.{key}" for s in ("rgb", "flow") for key in ("backbone=test_resnet", "size=32")]


def check(setting: Setting, folder: Path) -> list[list[str]]:
    from benchmarks import plain_loop

    overrides = [
        *("train.rgb.epochs=3", "train.flow.epochs=3", f"train.batch_size={setting.batch_size}"),
        f"train.min_epoch_samples={setting.batch_size * setting.steps}",
        *(_TINY if setting.is_rehearsal else ()),
    ]
    with local_job("hybrid", overrides, setting, folder) as job:
        trained = train(job)
    catalog, dataset = replace(trained.data.usable, validation=(), test=()), trained.data.dataset
    layer = dataset.flow_layers["forward"]
    export_rawframes(Store(dataset.store), layer, catalog, locate(folder / "tree"), bound=20)

    rows = []
    for name, task in trained.tasks.items():
        stream, later_epochs = task.model.streams[name], task.history()[1:]
        plain = plain_loop.samples_per_second(
            plain_loop.JpegFiles(folder / "tree", name, stream),
            *(stream.backbone, len(catalog.classes), setting.batch_size, CPUS - 1, setting.device),
            warm_up_steps=2 * CPUS,  # as many batches as its loaders read ahead
            timed_steps=setting.steps,
        )
        ours = mean(epoch["samples_per_second"] for epoch in later_epochs)
        waiting = mean(epoch["data_wait_share"] for epoch in later_epochs)
        rows.append(
            [
                *("RGB" if name == "rgb" else "Flow", f"{plain:,.0f}", f"{ours:,.0f}"),
                against_goal(f"{ours / plain:.1f}x", ours / plain >= _SPEED_GOAL),
                against_goal(f"{waiting:.0%}", waiting < _WAITING_GOAL),
            ]
        )
    return rows
