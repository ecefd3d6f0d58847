"""The pass over videos, with its batches run in this process."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from small_tasks import flow_task, squares_store
from twostream.cluster import batches, session
from twostream.inference.scoring import embed_views
from twostream.models.stream import Encoder
from twostream.models.tensor_files import write_weights
from twostream.sampling.config import ViewsConfig
from twostream.sampling.dense import CHUNK_STEPS, Dense
from twostream.sampling.views import fixed_views
from twostream.stages import video_pass
from twostream.stages.train.features import _Encode
from twostream.stages.video_pass import Streamed, divide, pass_over_videos
from twostream.storage import locate
from twostream.storage.local import LocalLocation

VIEWS = ViewsConfig(positions=3)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    torch.set_num_threads(1)
    folder = tmp_path_factory.mktemp("squares")
    return flow_task(squares_store(folder), folder)


@pytest.fixture(scope="module")
def encoder(task):
    encoder = Encoder("flow", task.model.flow).eval()
    write_weights(task.weights, encoder.state_dict())
    return encoder


@pytest.fixture
def run(task, tmp_path, monkeypatch):
    def run_here(work, own, *_):
        for batch in own:
            work(batch, torch.device("cpu"))

    monkeypatch.setattr(batches, "run_batches", run_here)
    monkeypatch.setattr(session, "total", lambda _: 1)
    job = SimpleNamespace(
        step=lambda _, depends_on: SimpleNamespace(folder=locate(tmp_path) / depends_on["name"]),
        connect=lambda: None,
        recipe=SimpleNamespace(train=task.config),
    )
    return lambda name, work, samples: pass_over_videos(
        job, name, work, {"name": name}, task.datasets[0].clips, samples, pixels=1
    )


def encode(task, dense=None):
    weights = [("flow.", task.weights)]
    return _Encode("flow", task.model.flow, weights, "float32", VIEWS, False, None, 0, dense)


def test_small_samples_go_through_together_yet_give_what_they_give_alone(
    task, encoder, run, monkeypatch
):
    samples, clips = [example.sample for example in task.train], task.datasets[0].clips
    singly = [embed_views(encoder, clips.clip(s), fixed_views(VIEWS))[0] for s in samples]
    calls, embed = [], Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda *given: calls.append(1) or embed(*given))
    together = run("all", encode(task), samples)["pooled"]
    assert len(calls) == 2  # for 22 samples
    np.testing.assert_allclose(together, np.stack(singly), atol=1e-5)
    for chosen in (slice(7, 8), slice(None, None, -3)):
        apart = run(str(chosen), encode(task), samples[chosen])["pooled"]
        np.testing.assert_array_equal(apart, together[chosen])


@pytest.mark.parametrize("dense", [None, Dense(0.1, 25, None)], ids=["clips", "recordings"])
def test_every_row_is_fetched_ahead(task, encoder, run, monkeypatch, dense):
    threads, read = [], LocalLocation.read_range
    monkeypatch.setattr(
        LocalLocation, "read_range", lambda *a: threads.append(threading.get_ident()) or read(*a)
    )
    samples = [example.sample._replace(end=0.4) for example in task.train]
    pooled = run("pass", encode(task, dense), samples)["pooled"]
    assert pooled.shape[:2] == (22, CHUNK_STEPS if dense else 3)
    assert len(threads) == 1  # They are neighbours in one shard.
    assert threading.get_ident() not in threads


def test_unplanned_rows_are_read_and_outputs_are_written_as_they_pile_up(
    task, run, tmp_path, monkeypatch
):
    def first_frame(sample, clip):
        return {"frame": clip.frames([0])[0]}

    samples, store = [example.sample for example in task.train], task.datasets[0].clips.store
    frames = np.concatenate([store.frames(sample.video, [0]) for sample in samples])
    monkeypatch.setattr(video_pass, "_BYTES_A_FILE", 5 * frames[0].nbytes)
    unplanned = Streamed.one_by_one(lambda *_: {}, first_frame)
    outputs = run("frames", SimpleNamespace(load=lambda _: unplanned), samples)
    np.testing.assert_array_equal(outputs["frame"], frames)
    assert len(list((tmp_path / "frames").iterdir())) == 5


@pytest.mark.parametrize(
    ("samples", "pixels", "workers", "batches"),
    [
        (12, CHUNK_STEPS * 224**2 * 8, 4, 12),  # chunks of recordings
        (12, 32**2, 4, 4),
        (3, 32**2, 64, 3),
        (100_000, 32**2, 2, 28),
        (25_600, 224**2 * 8, 2, 100),
    ],
)
def test_samples_are_spread_evenly_over_the_workers(samples, pixels, workers, batches):
    divided = divide(range(samples), pixels, workers)
    assert [each for batch in divided for each in batch] == list(range(samples))
    assert len(divided) == batches
    assert max(map(len, divided)) - min(map(len, divided)) <= 1
