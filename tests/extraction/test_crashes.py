"""A decoder that hangs becomes a dead worker, and a video that kills three is set aside."""

import os
import subprocess
import sys

from made_stores import extract_here
from twostream import open_store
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


def test_a_failure_in_a_second_flow_method_spares_the_first_and_is_tried_again(twostream, tmp_path):
    videos, store = tmp_path / "videos", tmp_path / "store"
    for name in ("a/1.mp4", "a/2.mp4", "b/1.mp4", "b/2.mp4"):
        (videos / name).parent.mkdir(parents=True, exist_ok=True)
        encode(videos / name, panning(4))
    extract_here(videos, store)
    file = videos / "a/1.mp4"
    content, status = file.read_bytes(), file.stat()

    def extract_with(content):
        file.write_bytes(content)
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
        places = f"data.videos={videos}", f"store={store}", f"output={tmp_path}/output"
        settings = "flow.method=dis", "data.short_side=null", "data.max_bad_fraction=0.5"
        return twostream("extract", "hybrid", *places, *settings, "--json").json

    result = extract_with(bytes(len(content)))
    assert (result["videos"], [each["video"] for each in result["failed"]]) == (3, ["a/1.mp4"])
    assert len(open_store(store).flow("a/1.mp4", range(3), "tvl1")) == 3
    result = extract_with(content)
    assert (result["computed"], result["reused"], result["failed"]) == (1, 3, [])
    assert len(open_store(store).flow("a/1.mp4", range(3), "dis")) == 3
