"""Where the checks run, and how large they are."""

import os
from typing import Literal, NamedTuple

CPUS = min(len(os.sched_getaffinity(0)), 16)  # the most that a training worker is given


class Setting(NamedTuple):
    device: Literal["cpu", "cuda"]
    videos: int
    width: int
    height: int
    batch_size: int  # where speed is measured
    steps: int  # in each timed stretch of work

    @property
    def is_rehearsal(self) -> bool:
        return self.device == "cpu"


FULL = Setting("cuda", videos=256, width=341, height=256, batch_size=128, steps=96)
REHEARSAL = Setting("cpu", videos=16, width=48, height=40, batch_size=4, steps=2)


def device_name(wanted: str) -> str:
    import torch

    from twostream.torch_device import choose_device

    device = choose_device(wanted)
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "No GPU"


def against_goal(figure: str, is_met: bool) -> str:
    return f"{figure} ({'met' if is_met else 'missed'})"
