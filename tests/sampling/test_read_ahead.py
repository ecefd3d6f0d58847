"""Reading ahead, judged by counts: requests, bytes held, and what the batches hold."""

import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from twostream.datasets.sample import Sample
from twostream.errors import JobError
from twostream.sampling.batches import BatchReader, Schedule
from twostream.sampling.clip import ClipSource
from twostream.sampling.config import AugmentConfig, Example, FlowInput, FrameInput
from twostream.sampling.read_ahead import REQUESTS_AT_ONCE, Wanted, read_ahead
from twostream.sampling.snippets import read_snippets
from twostream.storage import locate
from twostream.storage.local import LocalLocation
from twostream.store import codec, details
from twostream.store.layers import FRAMES, Layer
from twostream.store.shard import Segment, Shard, write_shard
from twostream.store.upkeep import prepare_store
from twostream.video.config import FrameConfig

FLOW = Layer.of_flow({"method": "tvl1", "version": 1})
ROWS, ROW_BYTES = 8, 40_000


def make_store(folder, videos, videos_a_shard, rows_of):
    root = prepare_store(locate(folder), FrameConfig(), [FRAMES, FLOW]).root
    for layer in (FRAMES, FLOW):
        for first in range(0, videos, videos_a_shard):
            with write_shard(root / layer.name) as writer:
                for number in range(first, first + videos_a_shard):
                    segment = Segment("v", f"c{number}", 1, width=16, height=16, fps=25)
                    times = (np.arange(ROWS) / 25).tolist() if layer == FRAMES else None
                    writer.add(segment, rows_of(layer, number), times)
    return ClipSource(root, {"forward": FLOW}, fps=25)


def noise(layer, number):
    rng = np.random.default_rng(number)
    return [rng.bytes(ROW_BYTES) for _ in range(ROWS)] if layer == FRAMES else [b"-"] * (ROWS - 1)


def pictures(layer, number):
    rng = np.random.default_rng(number)
    if layer == FRAMES:
        return list(map(codec.encode_frame, rng.integers(0, 255, (ROWS, 16, 16, 3), np.uint8)))
    return list(map(codec.encode_field, rng.random((ROWS - 1, 16, 16, 2), np.float32)))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """64 videos, one to a shard, so that no two samples share a request."""
    return make_store(tmp_path_factory.mktemp("large"), 64, 1, noise)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("small"), 12, 6, pictures)


@pytest.fixture
def reads(monkeypatch):
    """The size of each ranged read, and whether the caller's thread made it."""
    made, real = [], LocalLocation.read_range

    def read_range(file, start, size):
        made.append((size, threading.current_thread() is threading.main_thread()))
        return real(file, start, size)

    monkeypatch.setattr(LocalLocation, "read_range", read_range)
    return made


def sample(number):
    return Sample("v", f"c{number}", (0,), "")


def stream(clips, numbers, rows, **options):
    clips = replace(clips)  # It has read nothing yet.

    def wanted(number):
        return Wanted(clips, sample(number), lambda _: {"frames": rows})

    for number, clip in read_ahead(numbers, wanted, **options):
        yield number, list(map(bytes, clip._read("frames", rows)))


@pytest.mark.parametrize(
    ("owner", "read"), [(LocalLocation, "read_range"), (Shard, "read_details")]
)
def test_rows_and_commit_records_are_requested_many_at_once(large, monkeypatch, owner, read):
    together, real = threading.Barrier(REQUESTS_AT_ONCE, timeout=60), getattr(owner, read)
    arrivals = []

    def once_all_are_in_flight(*arguments):
        arrivals.append(together.wait())
        return real(*arguments)

    monkeypatch.setattr(owner, read, once_all_are_in_flight)
    found = list(stream(large, range(64), [2, 3]))
    assert found == [(number, noise(FRAMES, number)[2:4]) for number in range(64)]
    assert len(arrivals) == (64 if read == "read_range" else 2 * 64)


def test_it_stays_ahead_within_its_budget_and_reads_no_more_than_is_wanted(large, reads):
    budget, each = 2**21, 4 * (ROW_BYTES + 4)
    for taken, _ in enumerate(stream(large, range(64), range(4), bytes_ahead=budget), 1):
        assert sum(size for size, _ in list(reads)) - taken * each <= budget
    assert reads == [(each, False)] * 64


def test_the_next_samples_arrive_while_the_caller_is_busy(large, monkeypatch):
    arrived, real = threading.Semaphore(0), LocalLocation.read_range
    monkeypatch.setattr(LocalLocation, "read_range", lambda *a: (real(*a), arrived.release())[0])
    next(samples := stream(large, range(64), [0]))
    assert all(arrived.acquire(timeout=60) for _ in range(64))
    samples.close()


def test_neighbours_share_a_request_and_distant_rows_do_not(small, large, reads):
    list(stream(small, [3, 11, 0, 7, 3], [1, 5]))
    assert len(reads) == 2
    reads.clear()
    list(stream(large, [0], [0, 2, 7]))
    assert sorted(size // (ROW_BYTES + 4) for size, _ in reads) == [1, 3]


@pytest.mark.parametrize("rows_kept", [2**20, 6 * ROWS, 0])
def test_each_commit_record_is_read_once(small, monkeypatch, rows_kept):
    read, real = [], Shard.read_details
    monkeypatch.setattr(Shard, "read_details", lambda shard: read.append(shard) or real(shard))
    monkeypatch.setattr(details, "_ROWS_KEPT", rows_kept)
    numbers = list(range(12)) * 20
    assert list(stream(small, numbers, [7])) == [(n, pictures(FRAMES, n)[7:]) for n in numbers]
    assert len(read) == len(set(read)) == 4


def test_batches_are_those_read_on_demand_and_nothing_is_read_late(small, reads):
    @settings(derandomize=True, deadline=None, max_examples=15)
    @given(st.integers(0, 99), st.integers(1, 5), st.integers(1, 3), st.integers(0, 22))
    def check(seed, length, segments, log_budget):
        inputs = {"rgb": FrameInput(size=8, length=length), "flow": FlowInput(size=8, stride=2)}
        examples = [Example(sample(n)._replace(start=n % 3 / 25)) for n in range(12)]
        schedule = Schedule(
            examples, batch_size=5, seed=seed, augment=AugmentConfig(), segments=segments
        )
        steps = list(map(schedule.draws, range(4)))
        reads.clear()
        batches = list(BatchReader([small], inputs, 1, bytes_ahead=2**log_budget).stream(steps))
        assert not any(is_late for _, is_late in reads)
        for draws, batch in zip(steps, batches, strict=True):
            for at, (example, views) in enumerate(draws):
                for name, own in read_snippets(small.clip(example.sample), inputs, views).items():
                    assert torch.equal(batch.inputs[name].values()[at], own.values()[0])

    check()


def test_rows_that_were_not_announced_are_read_on_demand(small):
    ((_, clip),) = read_ahead([4], lambda number: Wanted(small, sample(number), lambda _: {}))
    assert np.array_equal(clip.frames([2])[0], codec.decode_frame(pictures(FRAMES, 4)[2]))


def test_damage_is_raised_to_the_caller(tmp_path):
    clips = make_store(tmp_path, 2, 2, pictures)
    (shard,) = (tmp_path / "frames/shards").iterdir()
    shard.write_bytes(bytes(shard.stat().st_size))
    with pytest.raises(JobError, match="is damaged"):
        list(stream(clips, [0, 1], [0]))


@pytest.mark.parametrize(("start", "end"), [(0.0405, 0.1605), (0.04, 0.16), (0.0395, 0.1595)])
def test_exports_and_training_agree_on_a_spans_frames(small, start, end):
    timing = small.clip(sample(0)._replace(start=start, end=end)).timing
    assert (timing.first, timing.last) == (1, 3)
    assert small.store.video("c0").frames_between(start, end) == range(1, 4)
