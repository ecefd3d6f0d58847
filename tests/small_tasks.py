"""Training tasks on a handful of squares, and a way to run them on several workers."""

import torch

from made_stores import extract_here, flow_layer
from twostream.datasets.config import SquaresConfig
from twostream.datasets.sample import Sample
from twostream.datasets.squares import generate_squares
from twostream.models.tensor_files import write_weights
from twostream.objectives import SINGLE_LABEL
from twostream.recipes.loading import load_recipe
from twostream.sampling.clip import ClipSource
from twostream.sampling.config import Example
from twostream.storage import locate
from twostream.training.networks import starting_stream
from twostream.training.task import Task, TaskDataset


def squares_store(folder):
    generate_squares(SquaresConfig(train_clips=4, test_clips=1), locate(folder / "videos"))
    return extract_here(folder / "videos", folder / "store")[0]


def flow_task(store, folder, *overrides):
    recipe = load_recipe("quickstart", ["train.epochs=4", "train.batch_size=7", *overrides])
    classes = sorted({video.partition("/")[0] for video in store.ids})
    examples = [
        Example(Sample(id, store.named(id).content, (classes.index(id.partition("/")[0]),), id))
        for id in store.ids
    ]
    initial = locate(folder) / "initial.safetensors"
    stream, _ = starting_stream("flow", recipe.model.flow, seed=0)
    write_weights(initial, stream.backbone.state_dict())
    clips = ClipSource(store.root, {"forward": flow_layer()}, fps=None)
    return Task(
        name="flow",
        folder=locate(folder),
        initial_weights=[("flow.backbone.", initial)],
        model=recipe.model,
        config=recipe.train,
        seed=0,
        datasets=[TaskDataset(clips, SINGLE_LABEL, 6)],
        train=[example for at, example in enumerate(examples) if at % 4],
        validation=examples[::4][:7],
    )


def work(rank, workers, meeting, tasks):
    from twostream.training.loop import train

    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=workers)
    for task in tasks:
        train(task, torch.device("cpu"))
    torch.distributed.destroy_process_group()
