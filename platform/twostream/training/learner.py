"""A network with its optimiser: one training step, and one validation batch."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from twostream.errors import InputError, JobError
from twostream.models.stream import Stream, blank_snippets
from twostream.models.temporal import TemporalNetwork
from twostream.models.tensor_files import merge_weights, read_weights
from twostream.models.two_stream import Joint, build_joint
from twostream.objectives import Loss
from twostream.sampling.batches import Batch
from twostream.training import distributed, hardware, optimise
from twostream.training.task import Task

# Smaller inputs shrink to maps that are smaller than a filter, on which torch 2.14's bfloat16
# convolutions give wrong gradients on a CPU.
_SMALL_INPUT = 64


class Learner:
    def __init__(
        self, task: Task, batch_size: int, device: torch.device, workers_on_node: int
    ) -> None:
        self._task, self._batch_size, self._device = task, batch_size, device
        self._dtype = hardware.compute_dtype(task.config.precision, device)
        smallest_input = min((each.size for each in task.inputs.values()), default=0)
        if device.type == "cpu" and smallest_input < _SMALL_INPUT:
            self._dtype = torch.float32
        phase, workers = task.phase, distributed.workers()
        self._losses = [
            dataset.objective.training_loss(phase.loss, phase.label_smoothing)
            for dataset in task.datasets
        ]
        self.network = starting_network(task)
        synchronises = workers > 1 and task.config.batch_norm_shards == 1
        self._syncs_on_cpu = synchronises and device.type == "cpu"
        if synchronises and device.type == "cuda":
            # timm's conversion is torch's, but keeps the activations that timm puts in its norms.
            from timm.layers import convert_sync_batchnorm

            convert_sync_batchnorm(self.network)
        hardware.to_device(self.network, device)
        self._held = optimise.freeze(self.network.towers(), phase)
        self.optimiser = optimise.build_optimiser(
            self.network, phase.optimiser, phase.lr, phase.weight_decay, phase.layer_decay
        )
        self.scaler = torch.GradScaler(device.type, enabled=self._dtype == torch.float16)

        self.micro_batch = task.config.micro_batch or self._samples_that_fit(workers_on_node)
        self._parallel: DistributedDataParallel | None = None
        if workers > 1:
            self._parallel = DistributedDataParallel(
                self.network, forward_sync_buffers=False, gradient_as_bucket_view=True
            )
        self._forward = self._parallel or self.network
        if task.config.compile:
            self._forward.compile()

    def step(self, batch: Batch) -> Tensor:
        """Learn from this worker's share of a batch. Returns its summed loss and its hits."""
        while (sums := self._gradients(batch)) is None:
            self.optimiser.zero_grad()
            self._halve_micro_batch()
        if clip_norm := self._task.phase.clip_norm:
            self.scaler.unscale_(self.optimiser)
            nn.utils.clip_grad_norm_(self.network.parameters(), clip_norm)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        return sums

    @torch.no_grad()
    def validate(self, batch: Batch) -> Tensor:
        """The summed log loss and the hits."""
        losses = [dataset.objective.log_loss for dataset in self._task.datasets]
        return self._loss_and_hits(self.network.eval(), batch, slice(None), losses)

    def stream_weights(self) -> dict[str, float]:
        """Those that a fusion trained end to end has learned so far, if it has any."""
        share = self.network.rgb_weight()
        return {} if share is None else {"weight/rgb": share, "weight/flow": 1 - share}

    def _gradients(self, batch: Batch) -> Tensor | None:
        """Accumulate them, and return the summed loss and the hits, or None if memory ran out."""
        parallel, size, count = self._parallel, len(batch.targets), self._micro_batches
        self._start_training()
        with suppress(torch.OutOfMemoryError):  # Its traceback would hold on to the activations.
            sums = torch.zeros(2, device=self._device)
            for number in range(count):
                rows = slice(size * number // count, size * (number + 1) // count)
                with parallel.no_sync() if parallel and number < count - 1 else nullcontext():
                    with self._shared_statistics():
                        measured = self._loss_and_hits(self._forward, batch, rows, self._losses)
                    # DDP averages over workers, whose shares of the batch may differ.
                    loss = measured[0] * distributed.workers() / self._batch_size
                    self.scaler.scale(loss).backward()
                sums += measured.detach()
            return sums
        return None

    @property
    def _micro_batches(self) -> int:
        """Every worker takes as many, and none of them is empty."""
        share = self._batch_size / distributed.workers()
        return min(math.ceil(math.ceil(share) / self.micro_batch), max(math.floor(share), 1))

    def _halve_micro_batch(self) -> None:
        task, workers = self._task, distributed.workers()
        tried = min(self.micro_batch, math.ceil(self._batch_size / workers))
        failure = f"Training {task.title} ran out of GPU memory on {tried} at a time"
        if tried == 1:
            raise JobError(f"{failure}; set train.gradient_checkpointing=true, or a smaller size.")
        advice = f"{failure}; set train.micro_batch={tried // 2}."
        if task.config.micro_batch:  # The weights depend on it, so it is not ours to change.
            raise JobError(advice)
        self.micro_batch = tried // 2
        task.micro_batch_file.write_json(self.micro_batch)
        # The other workers wait in a collective call. All are restarted, and then read that file.
        if workers > 1:
            raise JobError(advice)

    def _start_training(self) -> None:
        self.network.train()
        for module in self._held:
            module.eval()

    def _shared_statistics(self) -> AbstractContextManager:
        return distributed.CpuSyncBatchNorm() if self._syncs_on_cpu else nullcontext()

    def _loss_and_hits(
        self, forward: nn.Module, batch: Batch, rows: slice, losses: Sequence[Loss]
    ) -> Tensor:
        """Both summed over the rows. A sample counts only for its own dataset's classes."""
        counts = [dataset.classes for dataset in self._task.datasets]
        by_dataset = self._logits(forward, batch, rows).split(counts, dim=-1)
        sums = torch.zeros(2, device=self._device)
        for number, (logits, loss) in enumerate(zip(by_dataset, losses, strict=True)):
            if len(own := (batch.datasets[rows] == number).nonzero()[:, 0]):
                targets = batch.targets[rows][own, ..., : counts[number]]
                targets = targets.to(self._device, non_blocking=True)
                logits = logits[own.to(self._device, non_blocking=True)]
                hits = self._task.datasets[number].objective.hits(logits, targets)
                sums = sums + torch.stack([loss(logits, targets).sum(), hits.sum()])
        return sums

    def _logits(self, forward: nn.Module, batch: Batch, rows: slice) -> Tensor:
        inputs = {
            name: tensors._make(each[rows] for each in tensors).values(self._device)
            for name, tensors in batch.inputs.items()
        }
        try:
            with hardware.autocast(self._dtype, self._device):
                return forward(inputs)
        except ValueError as error:
            if "more than 1 value per channel" not in str(error):
                raise
            raise InputError(
                "Batch norm needs two samples at a time on each worker; raise train.batch_size "
                "or train.micro_batch, or use fewer train.workers."
            ) from None

    def _samples_that_fit(self, workers_on_node: int) -> int:
        task, model = self._task, self._task.model

        def forward(samples: int) -> None:
            inputs = {
                name: blank_snippets(model.streams[name], samples, model.segments).to(self._device)
                for name in task.inputs
            }
            with hardware.autocast(self._dtype, self._device), self._shared_statistics():
                self.network(inputs)

        if task.timelines:  # Windows of features are small.
            fit = self._batch_size
        else:
            self._start_training()  # Dropout and shared statistics keep tensors of their own.
            fit = hardware.samples_that_fit(self.network, forward, self._device, workers_on_node)
        if task.micro_batch_file.is_file():
            fit = min(fit, task.micro_batch_file.read_json())
        return distributed.smallest(fit, self._device)


def starting_network(task: Task) -> Stream | Joint | TemporalNetwork:
    """Called with a batch's inputs, it gives logits [B,classes], or [B,T,classes] for windows."""
    model, classes = task.model, sum(dataset.classes for dataset in task.datasets)
    with hardware.seeded(task.seed):
        if timelines := task.timelines:
            stored = read_weights(timelines.file)
            widths = dict(zip(model.streams, stored["widths"].tolist(), strict=True))
            network = TemporalNetwork(task.name, widths, classes, timelines.config)
            network.load_state_dict(stored, strict=False)  # the features' mean and deviation
            return network
        streams = {name: Stream(name, model.streams[name], classes) for name in task.inputs}
        holder = nn.ModuleDict(streams)
        holder.load_state_dict(holder.state_dict() | merge_weights(task.initial_weights))
        return streams.get(task.name) or build_joint(model, streams["rgb"], streams["flow"])
