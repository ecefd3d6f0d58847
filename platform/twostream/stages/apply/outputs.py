"""A finished job's answers as files."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from twostream.exchange.event_files import Span, subtitles, write_activitynet
from twostream.inference.tables import EVENT_COLUMNS, PREDICTION_COLUMNS, write_table
from twostream.report.timeline import timeline_svg
from twostream.stages.apply.ledger import Ledger
from twostream.stages.apply.tasks import PooledFeatures
from twostream.storage import Location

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
    """A row for each video's likeliest class or, with several labels, for each that is present."""
    rows = (
        (video.name, each.get("label"), each.get("probability"), value.get("unknown"))
        for video, value in ledger.results()
        for each in value.get("labels", value.get("top", ())[:1]) or [{}]
    )
    write_table(file, PREDICTION_COLUMNS, rows)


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
    for video, value in ledger.good_results():
        (folder / f"{video.id}.srt").write_bytes(subtitles(_spans(value)).encode())


def write_timelines(folder: Location, ledger: Ledger, classes: Sequence[str]) -> None:
    for video, value in ledger.good_results():
        picture = timeline_svg({video.id: _spans(value)}, value["seconds"], classes)
        (folder / f"{video.id}.svg").write_bytes(picture.encode())


def _spans(value: dict[str, Any]) -> list[Span]:
    return [(event["start"], event["end"], event["label"]) for event in value["events"]]
