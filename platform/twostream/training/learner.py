"""A network with its optimiser: one training step, and one validation batch."""

import math
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from twostream.errors import InputError
from twostream.models.stream import blank_snippets
from twostream.models.tensor_files import read_weights
from twostream.models.two_stream import EndToEnd
from twostream.sampling.batches import Batch
from twostream.sampling.snippets import Snippets
from twostream.training import distributed, hardware, optimise
from twostream.training.networks import blank_network, towers_of
from twostream.training.task import Task

# Smaller inputs shrink to maps that are smaller than a filter, on which torch 2.14's bfloat16
# convolutions give wrong gradients on a CPU.
_SMALL_INPUT = 64


class Learner:
    def __init__(self, task: Task, batch_size: int, device: torch.device, sharers: int) -> None:
        """`sharers` is the number of workers on this machine."""
        self._task, self._batch_size, self._device = task, batch_size, device
        self._dtype = hardware.compute_dtype(task.config.precision, device)
        if device.type == "cpu" and min(each.size for each in task.inputs.values()) < _SMALL_INPUT:
            self._dtype = torch.float32
        phase = task.phase
        self.network = blank_network(task.name, task.model, sum(task.class_counts))
        self.network.load_state_dict(read_weights(task.initial_weights))
        hardware.to_device(self.network, device)
        self._held = optimise.freeze(
            towers_of(self.network), phase.layers == "head", phase.partial_bn
        )
        self.optimiser = optimise.build_optimiser(
            self.network, phase.optimiser, phase.lr, phase.weight_decay
        )
        self.scaler = torch.GradScaler(device.type, enabled=self._dtype == torch.float16)

        self.micro_batch = task.config.micro_batch or self._samples_that_fit(sharers)
        share = math.ceil(batch_size / distributed.workers())
        self._micro_batches = math.ceil(share / self.micro_batch)
        self._parallel: DistributedDataParallel | None = None
        if distributed.workers() > 1:
            self._parallel = DistributedDataParallel(
                self.network, forward_sync_buffers=False, gradient_as_bucket_view=True
            )
        self._forward = self._parallel or self.network
        if task.config.compile:
            self._forward.compile()

    def step(self, batch: Batch) -> Tensor:
        """Learn from this worker's share of a batch. Returns its summed loss and its hits."""
        task, parallel = self._task, self._parallel
        self.network.train()
        for module in self._held:
            module.eval()
        synchronise = task.config.sync_batch_norm and parallel is not None
        sums = torch.zeros(2, device=self._device)
        size = len(batch.labels)
        parts = min(self._micro_batches, max(self._batch_size // distributed.workers(), 1))
        for part in range(parts):
            rows = slice(size * part // parts, size * (part + 1) // parts)
            with parallel.no_sync() if parallel and part < parts - 1 else nullcontext():
                with distributed.SynchronisedBatchNorm() if synchronise else nullcontext():
                    loss, hits = self._judge(self._forward, batch, rows, task.phase.label_smoothing)
                # DDP averages over workers, whose shares of the batch may differ.
                self.scaler.scale(loss * distributed.workers() / self._batch_size).backward()
            sums += torch.stack([loss.detach(), hits])
        if task.phase.clip_norm:
            self.scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.network.parameters(), task.phase.clip_norm)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return sums

    @torch.no_grad()
    def validate(self, batch: Batch) -> Tensor:
        """The summed log loss and the hits."""
        return torch.stack(self._judge(self.network.eval(), batch, slice(None), smoothing=0))

    def stream_weights(self) -> dict[str, float]:
        """Those that a fusion trained end to end has learned so far, if it has any."""
        share = self.network.fusion.rgb_weight() if isinstance(self.network, EndToEnd) else None
        return {} if share is None else {"weight/rgb": share, "weight/flow": 1 - share}

    def _judge(
        self, forward: nn.Module, batch: Batch, rows: slice, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        inputs = {
            name: Snippets(*(part[rows] for part in snippets)).values(self._device)
            for name, snippets in batch.inputs.items()
        }
        labels = batch.labels[rows].to(self._device, non_blocking=True)
        try:
            with hardware.autocast(self._dtype, self._device):
                logits = forward(inputs)
        except ValueError as error:
            if "more than 1 value per channel" not in str(error):
                raise
            raise InputError(
                "Batch norm needs two samples at a time on each worker; raise train.batch_size "
                "or train.micro_batch, or use fewer train.workers."
            ) from None
        counts = self._task.class_counts
        loss = optimise.classification_loss(logits, labels, smoothing, counts).sum()
        chosen = logits.masked_fill(~optimise.own_classes(labels, counts), -math.inf).argmax(-1)
        return loss, (chosen == labels).float().sum()

    def _samples_that_fit(self, sharers: int) -> int:
        model = self._task.model
        inputs = {
            name: blank_snippets(model.streams[name], 1, model.segments).to(self._device)
            for name in self._task.inputs
        }
        with hardware.autocast(self._dtype, self._device):
            fit = hardware.samples_that_fit(
                self.network, lambda: self.network.eval()(inputs), self._device, sharers
            )
        return distributed.smallest(fit, self._device)
