"""Events as subtitles, and in ActivityNet's JSON."""

import json
from collections.abc import Iterable, Mapping
from itertools import pairwise

from twostream.events.steps import extent
from twostream.storage import Location

Span = tuple[float, float, str]
"""An event's start and end in seconds, and its class."""

# SubRip has no escapes, and players take these for markup. Their full-width forms look the same.
_WITHOUT_MARKUP = {ord(sign): ord(sign) + 0xFEE0 for sign in "<>{}\\"}


def subtitles(events: Iterable[Span]) -> str:
    """SubRip text. Many players show one cue at a time, so a cue lists all that is going on."""
    waiting = sorted(map(_in_milliseconds, events), reverse=True)
    cues: list[str] = []
    shown: list[tuple[int, int, str]] = []
    for start, end in pairwise(sorted({time for each in waiting for time in each[:2]})):
        while waiting and waiting[-1][0] == start:
            shown.append(waiting.pop())
        if shown := [each for each in shown if each[1] > start]:
            labels = dict.fromkeys(" ".join(label.split()) for *_, label in shown)
            text = "\n".join(labels).translate(_WITHOUT_MARKUP)
            cues.append(f"{len(cues) + 1}\n{_timestamp(start)} --> {_timestamp(end)}\n{text}\n\n")
    return "".join(cues)


def _in_milliseconds(event: Span) -> tuple[int, int, str]:
    start, end = extent(*event[:2])
    return max(round(1000 * start), 0), round(1000 * end), event[2]


def _timestamp(milliseconds: int) -> str:
    seconds, rest = divmod(milliseconds, 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02},{rest:03}"


def write_activitynet(
    file: Location, about: Mapping[str, object], key: str, by_id: Iterable[tuple[str, object]]
) -> None:
    """A JSON object of `about`, with the videos under `key`. They are written one at a time."""
    with file.writing() as path, path.open("w") as text:
        text.write(json.dumps({**about, key: {}}).removesuffix("}}"))
        for number, (video, value) in enumerate(by_id):
            text.write(f"{',' if number else ''}\n{json.dumps(video)}: {json.dumps(value)}")
        text.write("\n}}\n")
