from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sampling.clips import WHOLE, uniform
from twostream.datasets.sample import Sample
from twostream.sampling.batches import BatchReader, Draw, Schedule, balancing_chances
from twostream.sampling.clip import ClipSource
from twostream.sampling.config import AugmentConfig, Example, FrameInput
from twostream.sampling.views import View
from twostream.storage import locate
from twostream.store import codec
from twostream.store.layers import FRAMES
from twostream.store.shard import Segment, write_shard
from twostream.store.upkeep import prepare_store
from twostream.video.config import FrameConfig


def example(name, label, dataset=0):
    return Example(Sample(name, "c0ffee", (label,), name), dataset)


def schedule(labels, **settings):
    examples = [example(f"{number}.mp4", label) for number, label in enumerate(labels)]
    return Schedule(examples, **{"batch_size": 4, "seed": 0, "augment": AugmentConfig()} | settings)


def epoch(schedule, number):
    steps = range(number * schedule.steps_per_epoch, (number + 1) * schedule.steps_per_epoch)
    return [draw for step in steps for draw in schedule.draws(step)]


@settings(derandomize=True, deadline=None)
@given(
    videos=st.integers(1, 40),
    batch_size=st.integers(1, 16),
    workers=st.integers(1, 5),
    step=st.integers(0, 200),
    seed=st.integers(0, 100),
    balanced=st.booleans(),
)
def test_the_global_batch_is_the_same_on_any_number_of_workers(
    videos, batch_size, workers, step, seed, balanced
):
    def draws(*place):
        labels = [number % 3 for number in range(videos)]
        fresh = schedule(labels, batch_size=batch_size, seed=seed, balanced=balanced, segments=2)
        return fresh.draws(step, *place)

    shares = [draws(rank, workers) for rank in range(workers)]

    assert len(draws()) == batch_size
    assert sorted(draw for share in shares for draw in share) == sorted(draws())
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_an_epoch_sees_every_video_and_tops_up_its_last_batch():
    counts = Counter(draw.example.sample.video for draw in epoch(schedule([0] * 10), 0))

    assert sorted(counts.values()) == [1] * 8 + [2] * 2


def test_a_small_dataset_is_repeated_evenly_with_new_views():
    draws = epoch(schedule([0, 1, 2, 3], min_epoch_samples=20), 0)

    assert set(Counter(draw.example for draw in draws).values()) == {5}
    assert len({draw.views[0] for draw in draws}) == 20


def test_epochs_and_seeds_each_have_an_order_of_their_own():
    orders = [
        tuple(draw.example for draw in epoch(schedule([0] * 20, seed=seed), number))
        for seed in (0, 1)
        for number in (0, 1)
    ]

    assert len(set(orders)) == 4


def test_balanced_sampling_draws_4_clips_as_often_as_40():
    def share_of_the_rare_class(balanced):
        draws = epoch(schedule([0] * 40 + [1] * 4, balanced=balanced, min_epoch_samples=2200), 0)
        return np.mean([draw.example.sample.labels for draw in draws])

    assert share_of_the_rare_class(balanced=False) == 4 / 44
    assert abs(share_of_the_rare_class(balanced=True) - 0.5) < 0.04


def test_each_example_is_read_from_its_own_store(tmp_path):
    stores = []
    for grey in (50, 200):  # the same id in both
        root = locate(tmp_path / str(grey))
        prepare_store(root, FrameConfig(), [FRAMES])
        with write_shard(root / FRAMES.name) as shard:
            frame = codec.encode_frame(np.uint8(uniform(grey, grey, grey)))
            shard.add(Segment("a.mp4", "c0ffee", 1), [frame, frame])
        stores.append(ClipSource(root, {}, fps=None))
    reader = BatchReader(stores, {"rgb": FrameInput(size=8)}, classes=8, threads=2)
    views = [View(0, WHOLE, False)]

    batch = reader.read([Draw(example("a.mp4", 7, 1), views), Draw(example("a.mp4", 3, 0), views)])

    assert batch.targets.nonzero().tolist() == [[0, 7], [1, 3]]
    assert batch.datasets.tolist() == [1, 0]
    np.testing.assert_allclose(
        batch.inputs["rgb"].values().flatten(1).mean(1) * 255, [200, 50], 0.01
    )


def test_balancing_counts_background_as_a_class():
    labels = [(), (), (), (0,)]
    examples = [Example(Sample(str(n), str(n), own, "")) for n, own in enumerate(labels)]

    assert balancing_chances(examples).tolist() == pytest.approx([1 / 6, 1 / 6, 1 / 6, 1 / 2])
