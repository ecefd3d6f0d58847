"""A decoder that hangs becomes a dead worker, and a video that kills three is set aside."""

import subprocess
import sys

from made_stores import extract_here
from twostream.extraction.queue import PieceQueue, Ticket
from video_files import encode, panning

HANG = """
import ctypes
from twostream.extraction.watchdog import exit_if_stalled

with exit_if_stalled(0.2):
    pass
ctypes.PyDLL(None).usleep(400_000)
print("outlived a finished block", flush=True)
with exit_if_stalled(0.2):
    ctypes.PyDLL(None).sleep(60)  # holding the GIL, as a stuck decoder may
print("outlived a hang")
"""


def test_a_hang_ends_the_process():
    ended = subprocess.run([sys.executable, "-c", HANG], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (1, "outlived a finished block\n")


def test_a_video_that_keeps_killing_workers_is_set_aside_and_the_rest_finishes(tmp_path):
    encode(tmp_path / "fatal.mp4", panning(40))
    encode(tmp_path / "good.mp4", panning(3))

    class AfterThreeDeaths:
        def __init__(self, pieces):
            self.queue, self.taken = PieceQueue(), []
            self.queue.add(pieces)
            number = self.queue.begin_round(shard_weight=1e9)
            for ticket in (Ticket(number, attempt) for attempt in range(3)):
                self.queue.open(ticket, "node")
                assert self.queue.next(ticket, 0, False).video == "fatal.mp4"
                assert not self.queue.open(ticket, "node")  # Ray's retry of the dead task
            self.ticket = Ticket(number, 3)
            self.queue.open(self.ticket, "node")

        def next(self, frames_done, full):
            return self.queue.next(self.ticket, frames_done, full)

    store, _ = extract_here(tmp_path, tmp_path / "store", directions=(), supply=AfterThreeDeaths)
    assert store.ids == ["good.mp4"]
    assert store.failures == {"fatal.mp4": "It hung or crashed a worker 3 times."}
