"""A classifier on pipes, files and streams."""

import json
import math
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice, pairwise
from types import SimpleNamespace

import pytest
import torch

import twostream as package
from local_servers import free_port
from models.small import save, small_model
from twostream.inference import computed_clip
from twostream.inference.predictor import Predictor
from twostream.live import feed
from twostream.live.answers import Answers
from twostream.live.sources import find_source
from twostream.live.take import Take
from twostream.live.watching import watch
from video_files import encode, panning
from watching import piped, set_clock, watched

PATIENCE = 120
GRID = {"backbone": "grid", "size": 16, "spread": True, "length": 3}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    model = small_model(rgb=GRID, flow=GRID | {"stride": 2, "length": 6}, fusion="mean")
    for stream in model.streams.values():
        torch.nn.init.normal_(stream.head.weight, std=1)
    return str(save(model, tmp_path_factory.mktemp("model"), fps=10, flow_step=2))


@pytest.fixture(scope="module")
def model(folder):
    return package.load_model(folder)


@pytest.fixture(autouse=True)
def _nothing_is_due(monkeypatch):
    set_clock(monkeypatch, -math.inf)
    monkeypatch.delenv("http_proxy", raising=False)


def film(path, seconds=12, **settings):
    return encode(path, panning(round(10 * seconds)), rate=10, **settings)


def lines_of(model, source, stop=None, **settings):
    stop = stop or threading.Event()
    (deadline := threading.Timer(PATIENCE, stop.set)).daemon = True  # A stream is tried for ever.
    deadline.start()
    return watch(Answers(model, **settings), find_source(str(source)), stop)


def spans(lines):
    return [(line["start"], line["end"]) for line in lines]


class Server:
    """It answers one request on a port, and is then gone. Only a file has a stated length."""

    def __init__(self, port, body=b"", status=200, is_file=False):
        paths = self.paths = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                paths.append(self.path)
                self.send_response(status)
                if is_file:
                    self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", port), Handler)
        self._thread = threading.Thread(target=self._answer_once, daemon=True)
        self._thread.start()

    def _answer_once(self):
        with self._server:
            self._server.handle_request()

    def wait_until_gone(self):
        self._thread.join()


@pytest.mark.parametrize("name", ["a.ts", "a.mkv", "a.h264"])
def test_each_window_gets_the_answer_of_that_stretch_of_the_file(folder, model, tmp_path, name):
    video = film(tmp_path / name)

    lines = watched(folder, piped(video), "--json")

    assert spans(lines) == [(end - 3, end) for end in range(3, 13)]
    for line, window in zip(lines[::3], model.timeline(video, seconds=3), strict=True):
        assert (line["label"], line["unknown"]) == (window["top"][0]["label"], False)
        assert line["top"] == [pytest.approx(each) for each in window["top"]]
    assert len({line["probability"] for line in lines}) == len(lines)


def test_each_field_is_computed_once_and_few_frames_are_held(model, tmp_path, monkeypatch):
    pairs, held = Counter(), []
    encode_fields, wait_for = computed_clip.encode_fields, Take.wait_for

    def counting(pair, *rest):
        pairs[pair.tobytes()] += 1
        return encode_fields(pair, *rest)

    def measuring(take, seconds):
        held.append(len((recent := wait_for(take, seconds)).pictures))
        return recent

    monkeypatch.setattr(computed_clip, "encode_fields", counting)
    monkeypatch.setattr(Take, "wait_for", measuring)

    lines = list(lines_of(model, piped(film(tmp_path / "a.ts", 30)), every=0.5))

    assert len(lines) == 55 and len(pairs) > 100 and set(pairs.values()) == {1}
    assert max(held) < 80  # The window has 30 of the 300.


def test_a_slow_model_skips_to_the_newest_window(model, tmp_path, monkeypatch):
    has_ended, end, classify = threading.Event(), Take.end, Predictor.classify

    def slowly(*arguments):
        set_clock(monkeypatch, math.inf)
        has_ended.wait()
        return classify(*arguments)

    monkeypatch.setattr(Take, "end", lambda take: (end(take), has_ended.set()))
    monkeypatch.setattr(Predictor, "classify", slowly)

    lines = list(lines_of(model, piped(film(tmp_path / "a.ts"))))

    assert [(line["end"], line["skipped"]) for line in lines] == [(3, 0), (12, 8)]


def test_a_slow_decoder_skips_to_a_keyframe(model, tmp_path, monkeypatch):
    now, times, add = [1.0], [], Take.add

    class SlowConverter(feed.Converter):
        def __call__(self, frame):
            now[0] += 0.2  # twice as long as a frame lasts
            return super().__call__(frame)

    monkeypatch.setattr(feed, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(feed, "Converter", SlowConverter)
    monkeypatch.setattr(feed, "_MOST_DECODING_LAG_SECONDS", 2)
    monkeypatch.setattr(Take, "add", lambda *given: (times.append(given[1]), add(*given)))
    video = film(tmp_path / "a.ts", 20, options={"g": "10", "sc_threshold": "0", "bf": "0"})

    lines = list(lines_of(model, piped(video)))

    resumed = [after for before, after in pairwise(times) if after - before > 0.15]
    assert resumed and resumed == pytest.approx([round(each) for each in resumed])
    assert len(times) <= 120 and lines[-1]["end"] >= 17


def test_a_file_waits_for_each_frames_time_and_a_short_one_is_answered_whole(
    model, tmp_path, monkeypatch
):
    class Impatient(threading.Event):
        def wait(self, seconds):
            waits.append(seconds)
            return self.is_set()

    set_clock(monkeypatch, 0)
    waits = []

    lines = list(lines_of(model, film(tmp_path / "a.mp4", 2), Impatient()))

    assert waits[1:] == pytest.approx([number / 10 for number in range(20)])
    assert spans(lines) == [(0, 2)]


def test_a_leap_of_the_sources_clock_makes_no_empty_windows(model, tmp_path):
    stamps = [100 * number + 3_600_000 * (number >= 40) for number in range(80)]

    lines = list(lines_of(model, piped(film(tmp_path / "a.mkv", 8, milliseconds=stamps))))

    assert 6 <= len(lines) < 60


def test_a_stream_outlives_its_servers_restart_and_keeps_its_secrets(
    model, tmp_path, capfd, caplog
):
    port, body = free_port(), film(tmp_path / "a.ts", 5.9).read_bytes()
    url = f"http://sesame:sesame@127.0.0.1:{port}/sesame?token=sesame"
    server = Server(port, body)

    with closing(lines_of(model, url)) as lines:
        before = list(islice(lines, 3))
        server.wait_until_gone()
        restarted = Server(port, body)
        after = list(islice(lines, 3))

    assert spans(before) == [(0, 3), (1, 4), (2, 5)] and after[0]["start"] >= 4.9
    assert [line["top"] for line in after] == [line["top"] for line in before]
    assert restarted.paths == ["/sesame?token=sesame"] and "Lost the stream" in caplog.text
    assert "sesame" not in f"{before}{after}{capfd.readouterr()}{caplog.text}"


@pytest.mark.parametrize(
    ("source", "reply", "problem"),
    [
        ("http://me:sesame@127.0.0.1:{port}/a", {"status": 403}, "403"),
        ("http://127.0.0.1:{port}/a?key=sesame", {"body": b"a web page"}, "Cannot read the stream"),
        ("rtsp://me:sesame@127.0.0.1:{port}/a", None, "Connection refused"),
        ("rtmp://127.0.0.1:{port}/live/sesame", None, "Connection refused"),
        ("rtps://me:sesame@127.0.0.1:{port}/a", None, "begins with one of rtsp"),
        ("me:sesame@127.0.0.1:{port}/a", None, "no camera, stream URL, pipe or video file"),
        ("- rtsp://me:sesame@127.0.0.1:{port}/a", None, "one SOURCE"),
    ],
)
def test_a_source_that_never_worked_is_an_error_that_does_not_quote_it(
    twostream, folder, capfd, source, reply, problem
):
    port = free_port()
    if reply:
        Server(port, **reply)

    ended = twostream("watch", folder, *source.format(port=port).split())

    assert (ended.status, ended.stdout) == (2, "") and problem in ended.stderr
    assert "sesame" not in f"{ended.stderr}{capfd.readouterr()}"


def test_a_url_of_a_file_is_played_once(model, tmp_path, monkeypatch, caplog):
    set_clock(monkeypatch, math.inf)
    Server(port := free_port(), film(tmp_path / "a.mkv", 0.3).read_bytes(), is_file=True)

    lines = list(lines_of(model, f"http://127.0.0.1:{port}/a.mkv"))

    assert spans(lines) == [(0, 0.3)] and "Lost" not in caplog.text


def test_a_playlist_cannot_name_a_file_on_this_machine(model, tmp_path):
    port, video = free_port(), film(tmp_path / "a.ts", 4)
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nfile:{video}\n#EXT-X-ENDLIST\n"
    Server(port, playlist.encode(), is_file=True)

    with pytest.raises(package.InputError, match="Cannot read the stream"):
        next(lines_of(model, f"http://127.0.0.1:{port}/a.m3u8"))


def test_a_silent_stream_is_given_up(model, monkeypatch):
    monkeypatch.setattr("twostream.live.sources.SILENCE_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        lines = lines_of(model, f"tcp://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(package.InputError, match="Nothing came"):
            next(lines)


@pytest.mark.cluster
@pytest.mark.parametrize("ending", ["interrupt", "closed output"])
def test_the_command_ends_cleanly_while_its_input_is_still_open(folder, tmp_path, ending):
    content = film(tmp_path / "a.ts", 6).read_bytes()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-m", "twostream", "watch", folder, "-"]
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        process.stdin.write(content)
        assert json.loads(process.stdout.readline())["type"] == "answer"
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
            process.stdin.write(content)

        assert process.wait(60) == 0
        assert len(process.stderr.read().splitlines()) == 1  # what it is watching
