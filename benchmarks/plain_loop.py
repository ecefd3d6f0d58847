"""The peer in training: an ordinary float32 PyTorch loop over a tree of JPEG files."""

import random
import time
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, RandomSampler

from twostream.models.stream_config import StreamConfig


class JpegFiles(Dataset[tuple[Tensor, int]]):
    """A frame or a stack of fields, randomly cropped and flipped."""

    def __init__(self, tree: Path, name: str, stream: StreamConfig) -> None:
        lines = (tree / "train_rawframes.txt").read_text().splitlines()
        self._videos = [line.split() for line in lines]
        self._tree, self._is_flow, self._stream = tree, name == "flow", stream

    def __len__(self) -> int:
        return len(self._videos)

    def __getitem__(self, at: int) -> tuple[Tensor, int]:
        video, count, label = self._videos[at]
        length, size = self._stream.length, self._stream.size
        first = random.randint(1, int(count) - length + 1)
        kinds = ("flow_x", "flow_y") if self._is_flow else ("img",)
        folder = self._tree / "rawframes" / video
        images = [
            cv2.imread(str(folder / f"{kind}_{t:05d}.jpg"), cv2.IMREAD_UNCHANGED)
            for t in range(first, first + length)
            for kind in kinds
        ]
        height, width = images[0].shape[:2]
        side = round(min(height, width) * random.uniform(0.66, 1))
        top, left = random.randint(0, height - side), random.randint(0, width - side)
        crops = [cv2.resize(i[top : top + side, left : left + side], (size, size)) for i in images]
        stack = np.stack(crops) if self._is_flow else crops[0].transpose(2, 0, 1)  # [C,S,S]
        sample = torch.from_numpy(stack).float() / 127.5 - 1
        if random.random() < 0.5:
            sample = sample.flip(-1)
            if self._is_flow:
                sample[::2] *= -1
        return sample, int(label)


def samples_per_second(
    files: JpegFiles,
    backbone: str,
    classes: int,
    batch_size: int,
    loaders: int,
    device: str = "cpu",
    warm_up_steps: int = 1,
    timed_steps: int = 5,
) -> float:
    cv2.setNumThreads(1)
    network = timm.create_model(backbone, in_chans=len(files[0][0]), num_classes=classes).to(device)
    optimiser = torch.optim.AdamW(network.parameters())
    loader = DataLoader(
        files,
        batch_size,
        sampler=RandomSampler(files, num_samples=batch_size * (warm_up_steps + timed_steps)),
        num_workers=loaders,
        multiprocessing_context="fork" if loaders else None,
        pin_memory=device == "cuda",
    )
    ends = []
    for batch in loader:
        inputs, labels = (each.to(device, non_blocking=True) for each in batch)
        loss = F.cross_entropy(network(inputs), labels)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        loss.item()  # as a loop that logs its loss does; it waits for a GPU
        ends.append(time.perf_counter())
    return batch_size * timed_steps / (ends[-1] - ends[warm_up_steps - 1])
