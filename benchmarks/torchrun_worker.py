"""Our training loop with no Ray around it. `torchrun` starts it with a file of pickled tasks."""

import pickle
import sys
from pathlib import Path

import torch

from twostream.training.loop import train

if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    workers = torch.distributed.get_world_size()
    for task in pickle.loads(Path(sys.argv[1]).read_bytes()):
        train(task, torch.device("cpu"), torch.get_num_threads(), workers)
    torch.distributed.destroy_process_group()
