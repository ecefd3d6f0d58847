"""Label Studio's JSON export of tasks whose videos are labelled on a timeline."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from pydantic import Field

from twostream.datasets.files import VideoFiles
from twostream.datasets.json_files import Schema, checked
from twostream.datasets.listing import Listing, Row, event_row
from twostream.datasets.matching import Matcher
from twostream.datasets.sample import Subset
from twostream.errors import InputError

_DEFAULT_RATE = 24  # of a Video tag that states none
_VIDEO_TAG = re.compile(r"<Video\s[^<>]*>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\s(\w+)\s*=\s*["']([^"']*)["']""")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


class _Range(Schema):
    start: int = Field(ge=0, lt=10**9)
    end: int = Field(ge=0, lt=10**9)


class _Value(Schema):
    ranges: list[_Range] = Field(default_factory=list)
    timelinelabels: list[str] = Field(default_factory=list)


class _Result(Schema):
    value: _Value = _Value()


class _Annotation(Schema):
    result: list[_Result]
    was_cancelled: bool = False
    ground_truth: bool = False


class _Project(Schema):
    label_config: str = ""


class _Task(Schema):
    data: dict[str, Any]
    annotations: list[_Annotation] = Field(default_factory=list)
    project: _Project | str | None = None  # An export has only its number.


class _Rate(Schema):
    frame_rate: float = Field(ge=0.001, le=1000)


def read_label_studio(
    name: str, value: Any, subset: Subset, fps: float | None, files: VideoFiles, matcher: Matcher
) -> Listing | None:
    """None if the JSON has another shape. `fps` overrides the label config's rate."""
    records = list(map(_as_task, value if isinstance(value, list) else [value]))
    if not any(isinstance(r, dict) and {"data", "annotations"} <= r.keys() for r in records):
        return None
    rows, disputed, has_results = [], [], False
    for number, record in enumerate(records, 1):
        origin = f"{name}, task {number}"
        task = checked(_Task, record, origin)
        if not (done := [each for each in task.annotations if not each.was_cancelled]):
            continue
        tag = _video_tag(task)
        path = _video(task, tag, origin, matcher)
        disputed += [path] * (len(done) > 1)
        chosen = max(reversed(done), key=lambda annotation: annotation.ground_truth)
        rows.append(Row(path, (), subset, origin=origin))
        for where, label, first, last in _ranges(chosen, origin):
            rate = fps or _rate(task, tag, origin)
            # Frames count from 1, and both ends belong to the range.
            rows.append(
                event_row(path, label, subset, max(first - 1, 0) / rate, last / rate, where)
            )
        has_results |= bool(chosen.result)
    if has_results and not any(row.labels for row in rows):
        raise InputError(f"{name} is from Label Studio, but has no `timelinelabels` results.")
    files.note(
        "Tasks annotated twice, of which the ground truth or else the last is read", disputed
    )
    return Listing("Label Studio", rows)


def _as_task(record: Any) -> Any:
    """A webhook sends one annotation beside its task and its project."""
    if isinstance(record, dict) and isinstance(record.get("task"), dict):
        annotations = [record["annotation"]] if "annotation" in record else [record]
        return record["task"] | {"annotations": annotations, "project": record.get("project")}
    return record


def _ranges(annotation: _Annotation, task: str) -> Iterator[tuple[str, str, int, int]]:
    for number, result in enumerate(annotation.result, 1):
        origin = f"{task}, result {number}"
        for span in result.value.ranges:
            if span.end < span.start:
                raise InputError(
                    f"{origin}: the end, frame {span.end}, is before the start, frame {span.start}."
                )
            for label in result.value.timelinelabels or [""]:
                yield origin, label, span.start, span.end


def _video_tag(task: _Task) -> dict[str, str] | None:
    """Its attributes in the label config, if the file has that."""
    config = task.project.label_config if isinstance(task.project, _Project) else ""
    tag = _VIDEO_TAG.search(config)
    return {key.lower(): text for key, text in _ATTRIBUTE.findall(tag[0])} if tag else None


def _rate(task: _Task, tag: dict[str, str] | None, origin: str) -> float:
    if tag is None:
        raise InputError(
            f"{origin}: its frames count at the rate of the project's label config, which the file "
            "does not hold; set data.annotation_fps to the Video tag's frameRate, "
            f"or to {_DEFAULT_RATE} if it has none."
        )
    stated = tag.get("framerate", str(_DEFAULT_RATE))
    rate = task.data.get(stated[1:]) if stated.startswith("$") else stated
    return checked(_Rate, {"frame_rate": rate}, origin).frame_rate


def _video(task: _Task, tag: dict[str, str] | None, origin: str, matcher: Matcher) -> str:
    """The server gives videos URLs of its own, and puts a random prefix before an upload's name."""
    keys = [(tag or {}).get("value", "").removeprefix("$"), "video", "video_url"]
    keys += [*task.data] * (len(task.data) == 1)
    url = next((task.data[key] for key in keys if isinstance(task.data.get(key), str)), "")
    if not url:
        raise InputError(f"{origin}: its data has no `video`.")
    path = unquote(url.partition("?d=")[2] or url.partition("?")[0])
    name = _UPLOAD_PREFIX.sub("", path.rpartition("/")[2])
    return matcher.first_known([url, path, name]) or name
