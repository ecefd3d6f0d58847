"""The driver sees a training advance within an epoch."""

from types import SimpleNamespace

from twostream.storage import locate
from twostream.training import position


def test_the_position_is_told_at_once_and_leaves_no_file(tmp_path):
    task = SimpleNamespace(folder=locate(tmp_path))
    assert position.read_position(task) == 0
    with position.position_writer(task, steps=8) as tell:
        tell(2)
    assert position.read_position(task) == 0.25
    with position.position_writer(task, steps=8) as tell:
        for step in range(3, 9):
            tell(step)
    assert list(tmp_path.iterdir()) == []
