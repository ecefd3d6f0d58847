"""`twostream watch` on a 720p stream from a loopback server that restarts midway.

python -m benchmarks.watching CLASSIFIER VIDEO [--seconds 600]
"""

import argparse
import json
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import psutil

from benchmarks import page
from benchmarks.timing import TWOSTREAM

WIDTH, HEIGHT, FPS = 1280, 720, 30
_LOOP_FRAMES, _OUTAGE_SECONDS = 4 * FPS, 3
_WINDOW, _EVERY = 3, 1  # the command's defaults


class Answer(NamedTuple):
    received: float
    line: dict
    megabytes: float
    cpu_seconds: float


def encode_loop(video: Path, loop: Path) -> None:
    """The video's opening as a camera would send it: 4 Mbit/s, with a keyframe every 2 seconds."""
    options = {"preset": "superfast", "tune": "zerolatency", "b": "4M", "g": str(2 * FPS)}
    with av.open(video, metadata_errors="ignore") as old, av.open(loop, "w") as new:
        stream = new.add_stream("libx264", FPS, options, width=WIDTH, height=HEIGHT)
        for number, frame in enumerate(islice(old.decode(video=0), _LOOP_FRAMES)):
            large = frame.reformat(WIDTH, HEIGHT, "yuv420p")
            large.pts, large.time_base, large.pict_type = number, Fraction(1, FPS), 0
            new.mux(stream.encode(large))
        new.mux(stream.encode())


def serve(port: int, loop: Path, seconds: float, patience: float) -> float:
    """Stream to one client over HTTP, then go away. Returns when the first frame was taken."""
    with socket.create_server(("127.0.0.1", port)) as listener, av.open(loop) as recording:
        listener.settimeout(patience)
        packets = [(bytes(p), p.is_keyframe) for p in recording.demux(video=0) if p.size]
        with listener.accept()[0] as client, client.makefile("wb", buffering=0) as wire:
            client.recv(4096)
            wire.write(b"HTTP/1.0 200 OK\r\nContent-Type: video/mp2t\r\n\r\n")
            with av.open(wire, "w", "mpegts", options={"flush_packets": "1"}) as muxer:
                stream = muxer.add_stream_from_template(recording.streams.video[0])
                began = time.monotonic()
                for number, (content, is_keyframe) in enumerate(
                    islice(cycle(packets), round(seconds * FPS))
                ):
                    time.sleep(max(began + number / FPS - time.monotonic(), 0))
                    packet = av.Packet(content)
                    packet.pts = packet.dts = number
                    packet.stream, packet.time_base = stream, Fraction(1, FPS)
                    packet.is_keyframe = is_keyframe
                    muxer.mux(packet)
    return began


def collect(process: psutil.Popen, answers: list[Answer]) -> None:
    for text in process.stdout:
        with suppress(psutil.NoSuchProcess):
            used = process.memory_info().rss / 1e6, sum(process.cpu_times()[:2])
            answers.append(Answer(time.monotonic(), json.loads(text), *used))


def describe(name: str, began: float, seconds: float, answers: list[Answer]) -> list[str]:
    """One connection's row. A delay runs from when the camera took the window's last frame."""
    if not answers:
        raise SystemExit(f"There was no answer {name.lower()}.")
    origin = answers[0].line["start"] - _EVERY * answers[0].line["skipped"]
    delays = [each.received - (began + each.line["end"] - origin) for each in answers]
    first, last = answers[len(answers) // 10], answers[-1]
    cores = (last.cpu_seconds - first.cpu_seconds) / max(last.received - first.received, 1e-9)
    return [
        name,
        f"{len(answers)} of {int((seconds - _WINDOW) / _EVERY) + 1}",
        f"{np.median(delays):.2f}",
        f"{max(delays):.2f}",
        f"{cores:.2f}",
        f"{first.megabytes:,.0f} to {last.megabytes:,.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("video", type=Path, help="its first seconds are enlarged and looped")
    parser.add_argument("--seconds", type=int, default=600)
    arguments = parser.parse_args()
    half = arguments.seconds // 2 + 0.5  # The last window is whole before the server goes.
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    answers: list[Answer] = []
    with tempfile.TemporaryDirectory() as scratch:
        encode_loop(arguments.video, loop := Path(scratch, "loop.ts"))
        command = [*TWOSTREAM, "watch", arguments.model, f"http://127.0.0.1:{port}/camera"]
        with psutil.Popen(command, stdout=subprocess.PIPE) as process:
            (reader := threading.Thread(target=collect, args=(process, answers))).start()
            try:
                began = serve(port, loop, half, patience=180)
                time.sleep(_OUTAGE_SECONDS)
                restarted = time.monotonic()
                resumed = serve(port, loop, half, patience=30)
                time.sleep(_OUTAGE_SECONDS)
            finally:
                process.send_signal(signal.SIGINT)
                reader.join()
    before = [each for each in answers if each.line["end"] <= half]
    header = ["Answers", "Median delay, s", "Longest delay, s", "Cores in use", "Memory, MB"]
    rows = [
        describe("Before the restart", began, half, before),
        describe("After it", resumed, half, answers[len(before) :]),
    ]
    page.publish(
        "watching",
        page.table(["", *header], rows),
        f"It was connected again {resumed - restarted:.1f} s after the server came back. "
        + page.machine("torch", "av"),
    )


if __name__ == "__main__":
    main()
