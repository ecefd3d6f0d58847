from functools import partial

import pytest

from twostream.cluster.placement import Demand, Placement
from twostream.cluster.training import while_workers_run
from twostream.errors import InputError

from .waiting import assert_given_back, stay

pytestmark = pytest.mark.usefixtures("embedded")


def workers(count):
    return Placement(count, Demand("the test", count, cpus=0.5))


def add_up_then_refuse():
    import torch

    total = torch.tensor(torch.distributed.get_rank() + 1)
    torch.distributed.all_reduce(total)
    torch.distributed.barrier()
    raise InputError(f"The sum is {total}.")


def test_workers_form_a_process_group_and_their_error_arrives_as_it_was():
    with pytest.raises(InputError) as caught:
        list(while_workers_run(add_up_then_refuse, workers(2), max_restarts=0))
    assert str(caught.value) == "The sum is 3."


def test_a_run_that_is_left_early_gives_its_workers_back(tmp_path):
    waits = while_workers_run(partial(stay, tmp_path), workers(1), max_restarts=3)
    while not any(tmp_path.iterdir()):
        next(waits)
    waits.close()
    assert_given_back(tmp_path)
