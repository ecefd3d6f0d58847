import os
import sys
import time
from functools import partial

import pytest
import ray

from twostream.cluster import session
from twostream.cluster.batches import run_batches
from twostream.cluster.placement import Demand
from twostream.cluster.ray_data import one_task_each, while_executing
from twostream.errors import InputError
from twostream.plugins import load_plugin

from .waiting import wait_for

pytestmark = pytest.mark.usefixtures("embedded")


def note_worker(folder, batch, device):
    import torch

    (folder / str(batch)).write_text(f"{device} {torch.get_num_threads()}")


def meet(folder, count, batch, device):
    (folder / str(os.getpid())).touch()
    wait_for(lambda: len(list(folder.iterdir())) >= count)


def die_once(folder, batch, device):
    if batch == 2 and not (folder / "died").exists():
        (folder / "died").touch()
        os._exit(1)
    (folder / str(batch)).touch()


def refuse(batch, device):
    raise InputError(f"Batch {batch} is bad.")


def test_every_batch_is_done_on_one_thread_and_counted(tmp_path):
    counts = []
    run_batches(partial(note_worker, tmp_path), range(9), "cpu", counts.append)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {
        str(batch): "cpu 1" for batch in range(9)
    }
    assert counts == sorted(set(counts)) and counts[-1] == 9


def test_two_workers_run_at_once_and_serve_the_next_call_too(tmp_path):
    count = min(2, int(session.total("CPU")))
    workers = []
    for call in "ab":
        (folder := tmp_path / call).mkdir()
        run_batches(partial(meet, folder, count), range(count), "cpu")
        workers.append({file.name for file in folder.iterdir()})
        time.sleep(2)  # Ray ends the workers that it finds surplus after a second
    assert len(workers[0]) == count and workers[0] & workers[1]


def test_a_workers_error_arrives_as_it_was():
    with pytest.raises(InputError) as caught:
        run_batches(refuse, [7], "cpu")
    assert str(caught.value) == "Batch 7 is bad."


def test_a_plug_in_from_the_current_folder_reaches_workers_that_are_running(tmp_path, monkeypatch):
    (tmp_path / "late_plug_in.py").write_text("def work(file, device): file.write_text('done')")
    monkeypatch.chdir(tmp_path)
    session.ship(["late_plug_in:work"])
    run_batches(lambda *each: load_plugin("late_plug_in:work")(*each), [tmp_path / "out"], "cpu")
    assert (tmp_path / "out").read_text() == "done"
    del sys.modules["late_plug_in"]


def test_a_job_that_is_left_early_withdraws_its_tasks(tmp_path):
    def wait_at_the_gate(row):
        (tmp_path / f"began-{row['id']}").touch()
        wait_for((tmp_path / "gate").exists)
        return row

    cpus = int(session.total("CPU"))
    rows = one_task_each([{"id": n} for n in range(10 * cpus)])
    waits = while_executing(rows.map(wait_at_the_gate), Demand("the test"))
    while not any(tmp_path.iterdir()):
        next(waits)
    waits.close()
    (tmp_path / "gate").touch()
    wait_for(lambda: ray.available_resources().get("CPU") == cpus)
    run_batches(lambda *_: None, range(10 * cpus), "cpu")
    assert len(list(tmp_path.glob("began-*"))) <= 3 * cpus


def test_the_batch_of_a_lost_worker_is_done_again(tmp_path):
    run_batches(partial(die_once, tmp_path), range(4), "cpu")
    assert {file.name for file in tmp_path.iterdir()} == {"0", "1", "2", "3", "died"}
