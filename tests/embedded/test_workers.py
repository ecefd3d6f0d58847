"""The parts of batch work that need no Ray, and CPU and GPU workers side by side."""

import json
import os
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest

from twostream.cluster.child import Child, ChildDiedError
from twostream.cluster.dealer import Dealer
from twostream.errors import JobError

BOTH_POOLS = """
import json, pathlib, sys, time
from twostream.cluster import devices, session
from twostream.cluster.batches import map_batches

def work(batch, device):
    mark = pathlib.Path(FOLDER, "cpu")
    if device == "cpu" and not mark.exists():
        mark.touch()
    elif device == "cpu":
        mark.with_name("stuck").touch()
        time.sleep(600)
    while device == "cuda" and not mark.with_name("stuck").exists():
        time.sleep(0.1)
    return batch, device

FOLDER = sys.argv[1]
devices._try_on = lambda nodes, flow: dict.fromkeys(nodes)  # The GPU is only declared.
with session.session():
    session.connect()
    print(json.dumps(list(map_batches(work, iter(range(12)), "auto"))))
"""


def test_a_child_lives_from_call_to_call_and_is_replaced_once_dead():
    with closing(Child(partial(partial, eval))) as child:
        first = child("__import__('os').getpid()")
        assert child("__import__('os').getpid()") == first != os.getpid()
        with pytest.raises(ChildDiedError):
            child("__import__('os')._exit(1)")
        assert child("__import__('os').getpid()") != first


def test_a_death_while_loading_is_blamed_on_no_call():
    with pytest.raises(JobError, match="while loading"):
        Child(partial(os._exit, 1))("anything")


def test_a_retried_ticket_gets_its_batch_again_and_an_idle_gpu_takes_over():
    dealer = Dealer({"number": number} for number in range(3))
    tickets = [("cpu", 0), ("cuda", 0), ("cpu", 1), ("cpu", 0)]
    assert [dealer.deal(*each)["number"] for each in tickets] == [0, 1, 2, 0]
    dealer.finish(2)
    assert dealer.deal("cpu", 2) is None
    assert [dealer.deal("cuda", 1), dealer.deal("cuda", 2)] == [{"number": 0}, None]


@pytest.mark.cluster
def test_cpus_and_gpus_share_a_job_and_a_slow_core_does_not_hold_it_up(tmp_path):
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "RAY_OVERRIDE_RESOURCES": '{"CPU": 5, "GPU": 1}',
    }
    command = [sys.executable, "-c", BOTH_POOLS, tmp_path]
    results = json.loads(subprocess.check_output(command, env=environment, timeout=300))
    assert sorted(batch for batch, _ in results) == list(range(12))
    assert sorted(device for _, device in results) == ["cpu", *["cuda"] * 11]
