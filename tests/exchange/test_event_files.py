import av
import numpy as np

from twostream.datasets.annotation import Annotation, Event
from twostream.exchange.dense_layouts import MsTcn, Recording
from twostream.exchange.event_files import subtitles
from twostream.storage import locate


def shown(text, tmp_path):
    """Each cue's start, end and text, as FFmpeg reads them."""
    (tmp_path / "a.srt").write_text(text, encoding="utf-8")
    with av.open(tmp_path / "a.srt") as file:
        return [
            (packet.pts / 1000, (packet.pts + packet.duration) / 1000, bytes(packet).decode())
            for packet in file.demux()
            if packet.size
        ]


def test_overlapping_and_point_events_all_show(tmp_path):
    events = [(1, 4, "walk"), (3, 5, "talk"), (0.2, 0.2, "click"), (3700.5, 3701, "late")]
    assert shown(subtitles(events), tmp_path) == [
        (0, 0.7, "click"),
        (1, 3, "walk"),
        (3, 4, "walk\ntalk"),
        (4, 5, "talk"),
        (3700.5, 3701, "late"),
    ]


def test_a_label_is_neither_markup_nor_a_cue(tmp_path):
    label = "<b>{\\an8}\n\n2\n00:00:05,000 --> 00:00:06,000\nx"
    ((start, end, text),) = shown(subtitles([(1, 2, label)]), tmp_path)
    assert (start, end) == (1, 2) and not set(text) & set("<>{}\\\n")


def test_every_moment_shows_just_the_events_that_are_going_on(tmp_path):
    rng = np.random.default_rng(0)
    starts = rng.integers(0, 60, 25).tolist()
    events = [(start, start + int(rng.integers(1, 9)), f"class {start % 5}") for start in starts]
    cues = shown(subtitles(events), tmp_path)
    for time in np.arange(0.5, 70):
        on_screen = [text for start, end, text in cues if start < time < end]
        going_on = {label for start, end, label in events if start < time < end}
        assert [set(text.split("\n")) for text in on_screen] == [going_on] * bool(going_on)


def test_mstcn_is_told_to_ignore_unlabelled_steps(tmp_path):
    annotation = Annotation((Event(0, 1, 0),), unlabelled=(Event(2, np.inf, 0),))
    recording = Recording("a", 4, 4, 1, "train", annotation)
    MsTcn(locate(tmp_path), 1, None).describe(lambda: iter([recording]), ["run"])
    labels = (tmp_path / "groundTruth/a.txt").read_text().split()
    assert labels == ["run", "background", "unlabelled", "unlabelled"]
    assert (tmp_path / "mapping.txt").read_text() == "0 background\n1 run\n-100 unlabelled\n"
