"""One set of events, written as each annotation program would write it.

Events are `{video: [(first frame, frame after the last, class)]}`, in videos of `FRAMES` frames.
Each writer returns the contents of its files by name.
"""

import io
import json
from datetime import timedelta

from openpyxl import Workbook

FPS, FRAMES = 8, 560
SECONDS = FRAMES / FPS


def flat(events):
    return [(video, *event) for video, own in events.items() for event in own]


def in_seconds(events):
    return [(video, start / FPS, end / FPS, label) for video, start, end, label in flat(events)]


def text(header, rows, delimiter=","):
    return "\n".join(delimiter.join(map(str, row)) for row in [header.split(","), *rows]).encode()


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return saved(book)


def saved(book):
    book.save(content := io.BytesIO())
    return content.getvalue()


def plain(events):
    return {"a.csv": text("path,start,end,label", in_seconds(events))}


def clock_times(events):
    def clock(seconds):
        return f"{seconds // 60:.0f}:{seconds % 60:06.3f}".replace(".", ",")

    rows = [(v, clock(a), "00:" + clock(b), label) for v, a, b, label in in_seconds(events)]
    return {"a.csv": text("Video,Onset,Stop,Behaviour", rows, ";")}


def frame_numbers(events):
    rows = [(video, start, end - start, label) for video, start, end, label in flat(events)]
    return {"a.csv": text("file,start_frame,duration_frames,action", rows)}


def spreadsheet(events):
    rows = [(v, timedelta(seconds=a), b, label) for v, a, b, label in in_seconds(events)]
    header = ("video", "start_time", "end_time", "behavior")
    return {"a.xlsx": workbook(Notes=[["Scored in May"]], Events=[["Study"], [], header, *rows])}


def a_file_a_video(events):
    return {
        video.replace(".mp4", "_events.csv"): text(
            "id,start,end,label", [(n, a / FPS, b / FPS, c) for n, (a, b, c) in enumerate(own, 900)]
        )
        for video, own in events.items()
    } | {"classes.txt": b"groom\nrear\n"}


def _on_one_clock(events):
    starts = {video: number * SECONDS for number, video in enumerate(events)}
    return [(f"D:\\lab\\{v}", starts[v] + a, starts[v] + b, c) for v, a, b, c in in_seconds(events)]


def _starts_and_stops(events):
    return sorted(
        (time, media, label, status)
        for media, start, end, label in _on_one_clock(events)
        for time, status in ((start, "START"), (end, "STOP"))
    )


def _new_columns(events):
    source = "player #1:" + ";".join(f"D:\\lab\\{video}" for video in events)
    return "trial", source, 2.5, ";".join([f"{SECONDS:.3f}"] * len(events))


_NEW = "Observation id,Source,Time offset (s),Media duration (s),Behavior,Behavior type"


def boris_old_aggregated(events):
    header = "Observation id,Media file,Total length,Behavior,Behavior type,Start (s),Stop (s)"
    total = SECONDS * len(events)
    rows = [
        ("trial", v, total, c, "STATE", f"{a:.3f}", f"{b:.3f}")
        for v, a, b, c in _on_one_clock(events)
    ]
    return {"a.tsv": text(header, rows, "\t")}


def boris_new_aggregated(events):
    shared = _new_columns(events)
    rows = [(*shared, c, "STATE", a + 2.5, b + 2.5, v) for v, a, b, c in _on_one_clock(events)]
    return {"a.csv": text(f"{_NEW},Start (s),Stop (s),Media file name", rows)}


def boris_old_tabular(events):
    players = [("Player #1", f"D:\\lab\\{video}") for video in events]
    header = ("Time", "Media file path", "Behavior", "Status")
    return {
        "a.csv": text("Observation id,trial", [*players, (), header, *_starts_and_stops(events)])
    }


def boris_new_tabular(events):
    shared = _new_columns(events)
    rows = [(*shared, c, status, t + 2.5, v) for t, v, c, status in _starts_and_stops(events)]
    return {"a.xlsx": workbook(trial=[f"{_NEW},Time,Media file name".split(","), *rows])}


def activitynet(events):
    database = {
        "v_" + video.removesuffix(".mp4"): {
            "subset": "training",
            "annotations": [{"segment": [a / FPS, b / FPS], "label": c} for a, b, c in own],
        }
        for video, own in events.items()
    }
    return {"a.json": json.dumps({"version": "1.3", "database": database}).encode()}


def label_studio(events):
    def result(start, end, label):
        value = {"ranges": [{"start": start + 1, "end": end}], "timelinelabels": [label]}
        return {"type": "timelinelabels", "value": value}

    tasks = [
        {
            "data": {"video": f"/data/upload/3/0a1b2c3d-{video.replace(' ', '%20')}", "fps": FPS},
            "annotations": [{"result": [result(*event) for event in own]}],
            "project": {"label_config": '<View><Video value="$video" frameRate="$fps"/></View>'},
        }
        for video, own in events.items()
    ]
    return {"a.json": json.dumps(tasks).encode()}


def deepethogram(events):
    def row(frame, own):
        marks = [any(a <= frame < b and c == name for a, b, c in own) for name in ("groom", "rear")]
        return frame, int(not any(marks)), *map(int, marks)

    return {
        video.replace(".mp4", "_labels.csv"): text(
            ",background,groom,rear", [row(frame, own) for frame in range(FRAMES)]
        )
        for video, own in events.items()
    }


WRITERS = [
    plain,
    clock_times,
    frame_numbers,
    spreadsheet,
    a_file_a_video,
    boris_old_aggregated,
    boris_new_aggregated,
    boris_old_tabular,
    boris_new_tabular,
    activitynet,
    label_studio,
    deepethogram,
]
