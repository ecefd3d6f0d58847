"""ActivityNet's JSON, in which THUMOS and other sets of timed events are also passed around."""

from typing import Any

from pydantic import Field

from twostream.datasets.json_files import Schema, checked
from twostream.datasets.listing import Listing, Row, event_row, subsets_named
from twostream.datasets.matching import Matcher
from twostream.datasets.sample import Subset
from twostream.errors import InputError

LAYOUT = "ActivityNet"


class _Event(Schema):
    segment: tuple[float, float]
    label: str = Field(min_length=1)


class _Video(Schema):
    subset: str | None = None
    annotations: list[_Event]


def read_activitynet(name: str, value: Any, subset: Subset, matcher: Matcher) -> Listing | None:
    """None if the JSON has another shape. `subset` is for the videos that name none."""
    if not isinstance(value, dict):
        return None
    if isinstance(value.get("results"), dict) and any(
        map(_has_segments, value["results"].values())
    ):
        raise InputError(
            f"{name} holds a detector's results, which are guesses with scores; "
            "data.splits needs the true events, as under `database` in ActivityNet's own file."
        )
    videos = value["database"] if isinstance(value.get("database"), dict) else value
    lists = (video.get("annotations") for video in videos.values() if isinstance(video, dict))
    if not any(map(_has_segments, lists)):
        return None
    origins = {key: f"{name}, video {key!r:.100}" for key in videos}
    videos = {key: checked(_Video, video, origins[key]) for key, video in videos.items()}
    subsets = subsets_named({video.subset for video in videos.values() if video.subset})
    rows = []
    for key, video in videos.items():
        if (own := subsets.get(video.subset) if video.subset else subset) is None:
            raise InputError(
                f"{origins[key]}: the subset is {video.subset!r}, not training, validation or test."
            )
        path = matcher.first_known([key, key.removeprefix("v_"), f"v_{key}"]) or key
        rows.append(Row(path, (), own, origin=origins[key]))
        for number, event in enumerate(video.annotations, 1):
            (start, end), origin = event.segment, f"{origins[key]}, event {number}"
            rows.append(event_row(path, event.label, own, start, end, origin))
    return Listing(LAYOUT, rows)


def _has_segments(events: Any) -> bool:
    return isinstance(events, list) and any(isinstance(e, dict) and "segment" in e for e in events)
