"""End-to-end trials that need the same stream train it once."""

import os
import time
from pathlib import Path

import pytest

import twostream as package
from twostream.cluster import session

from .projects import steps

COUNTED_LOSS = """
import os
from torch.nn import functional as F

def loss(logits, targets):
    with open("steps.txt", "a") as file:
        print(os.getpid(), file=file)
    return F.cross_entropy(logits, targets)
"""


def test_trials_side_by_side_train_their_common_stream_once(finished):
    Path("counted.py").write_text(COUNTED_LOSS)
    before = steps("training")
    training = {"layers": "all", "optimiser": "adamw", "epochs": 3, "loss": "counted:loss"}
    sweep = {"mode": "end_to_end", "trials": 2, "space": {"sweep.head.lr": [0.1, 0.2]}}

    swept = package.sweep("tiny.yaml", {"train.rgb": training, "sweep": sweep})

    assert (swept["trials"], len(steps("training") - before)) == (2, 1)
    trainers = Path("steps.txt").read_text().split()
    assert (len(trainers), len(set(trainers))) == (3, 1)  # An epoch is one batch.


def test_a_lock_has_one_holder_at_a_time_and_outlives_none(tmp_path):
    session.connect()
    import ray

    from twostream.cluster.locks import exclusive

    @ray.remote(num_cpus=0, max_retries=0)
    def hold(then_die):
        with exclusive(str(tmp_path)):
            if then_die:
                os._exit(1)
            (tmp_path / "held").mkdir()  # This fails if another holder is inside.
            time.sleep(1)
            (tmp_path / "held").rmdir()
        return True

    with pytest.raises(ray.exceptions.WorkerCrashedError):
        ray.get(hold.remote(True))
    assert ray.get([hold.remote(False) for _ in range(3)], timeout=120) == [True] * 3
