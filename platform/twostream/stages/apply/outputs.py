"""A finished job's answers as files."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from twostream.exchange.event_files import Span, subtitles, write_activitynet
from twostream.inference.tables import (
    EVENT_COLUMNS,
    PREDICTION_COLUMNS,
    WINDOW_COLUMNS,
    write_table,
)
from twostream.report.timeline import timeline_svg
from twostream.stages.apply.ledger import Ledger
from twostream.stages.apply.tasks import PooledFeatures
from twostream.storage import Location

log = logging.getLogger(__name__)

_OUR_SUBTITLES = ".twostream-subtitles.json"  # the digests of those that were written here
_FAILURE_COLUMNS = pa.schema({"video": pa.string(), "error": pa.string()})


def write_failures(out: Location, ledger: Ledger) -> Location:
    """Beside `out`, and only if there are any."""
    file = out.parent / f"{out.name}.failed.csv"
    if ledger.failed:
        write_table(file, _FAILURE_COLUMNS, ledger.failures())
    elif file.is_file():
        file.delete()
    return file


def write_predictions(file: Location, ledger: Ledger) -> None:
    rows = ((video.name, *cells) for video, value in ledger.results() for cells in _labels(value))
    write_table(file, PREDICTION_COLUMNS, rows)


def write_windows(file: Location, ledger: Ledger) -> None:
    rows = (
        (video.name, window.get("start_seconds"), window.get("end_seconds"), *cells)
        for video, value in ledger.results()
        for window in value.get("timeline", [{}])
        for cells in _labels(window)
    )
    write_table(file, WINDOW_COLUMNS, rows)


def _labels(answer: dict[str, Any]) -> Iterator[tuple]:
    """The likeliest class or, with several labels, each that is present. With none, blank cells."""
    for each in answer.get("labels", answer.get("top", ())[:1]) or [{}]:
        yield each.get("label"), each.get("probability"), answer.get("unknown")


def write_pooled_features(file: Location, ledger: Ledger, streams: Sequence[str]) -> None:
    vectors = (*streams, "probabilities")
    texts = dict.fromkeys(("video", "predicted"), pa.string())
    rows = (
        (video.name, value["predicted"], *(PooledFeatures.unpack(value[n]) for n in vectors))
        for video, value in ledger.good_results()
    )
    write_table(file, pa.schema(texts | dict.fromkeys(vectors, pa.list_(pa.float32()))), rows)


def write_events(file: Location, ledger: Ledger) -> None:
    rows = (
        (video.name, *(event[column] for column in EVENT_COLUMNS.names[1:]))
        for video, value in ledger.good_results()
        for event in value["events"]
    )
    write_table(file, EVENT_COLUMNS, rows)


def write_activitynet_results(file: Location, ledger: Ledger) -> None:
    def results() -> Iterator[tuple[str, object]]:
        for video, value in ledger.good_results():
            events = [
                {"segment": [e["start"], e["end"]], "label": e["label"], "score": e["score"]}
                for e in value["events"]
            ]
            yield video.id, events

    write_activitynet(file, {"version": "twostream", "external_data": {}}, "results", results())


def write_subtitles(folder: Location, ledger: Ledger) -> None:
    """Subtitles that came with a video, or that somebody has edited, are never replaced."""
    record = folder / _OUR_SUBTITLES
    ours = set(record.read_json() if record.is_file() else ())
    for video, value in ledger.good_results():
        file, content = folder / f"{video.id}.srt", subtitles(_spans(value)).encode()
        ours.add(_digest(content))
        if file.is_file() and _digest(file.read_bytes()) not in ours:
            file = folder / f"{video.id}.events.srt"
            log.warning("%s.srt has other subtitles, so the events are in %s.", video.id, file)
        file.write_bytes(content)
    record.write_json(sorted(ours))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def write_timelines(folder: Location, ledger: Ledger, classes: Sequence[str]) -> None:
    for video, value in ledger.good_results():
        picture = timeline_svg({video.id: _spans(value)}, value["seconds"], classes)
        (folder / f"{video.id}.svg").write_bytes(picture.encode())


def _spans(value: dict[str, Any]) -> list[Span]:
    return [(event["start"], event["end"], event["label"]) for event in value["events"]]
