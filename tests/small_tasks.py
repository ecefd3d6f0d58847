"""Training tasks on a handful of squares, and a way to run them on several workers."""

import torch

from made_stores import extract_here, flow_layer
from twostream.datasets.config import SquaresConfig
from twostream.datasets.squares import generate_squares
from twostream.models.tensor_files import write_weights
from twostream.recipes.loading import load_recipe
from twostream.sampling.config import Example
from twostream.storage import locate
from twostream.training.networks import starting_stream
from twostream.training.task import Task


def squares_store(folder):
    generate_squares(SquaresConfig(train_clips=4, test_clips=1), locate(folder / "videos"))
    return extract_here(folder / "videos", folder / "store")[0]


def flow_task(store, folder, *overrides):
    recipe = load_recipe("quickstart", ["train.epochs=4", "train.batch_size=7", *overrides])
    classes = sorted({video.partition("/")[0] for video in store.ids})
    examples = [Example(video, classes.index(video.partition("/")[0])) for video in store.ids]
    initial = locate(folder) / "initial.safetensors"
    write_weights(initial, starting_stream("flow", recipe.model.flow, 6, seed=0).state_dict())
    return Task(
        name="flow",
        folder=locate(folder),
        initial_weights=initial,
        model=recipe.model,
        config=recipe.train,
        seed=0,
        stores=[store.root],
        layers={"forward": flow_layer()},
        class_counts=[6],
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
