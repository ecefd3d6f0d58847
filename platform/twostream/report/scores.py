"""The report's account of how good the model is, for classes and for events."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from twostream.inference.evaluation import MEASURE_NAMES, Evaluation
from twostream.inference.score_files import Scores, whole_of
from twostream.objectives.intervals import paired_interval
from twostream.report.blocks import Block, Headline, Rows, Table
from twostream.report.svg import STREAM_NAMES

_OF_CLASSES = {
    "top1": "The share of samples whose true class, or every one of them, scores above all others.",
    "top5": "The share of samples whose true class is among the five that score highest.",
    "mean_class": "Top-1 averaged over the classes, so that a rare class counts as much as any.",
    "map": "Mean average precision: how well each class's samples are ranked above the others.",
    "macro_f1": "F1 balances missed labels against false ones. This is its mean over the classes.",
}
_OF_EVENTS = {
    "f1_10": "F1 balances missed events against false ones, and 1 is perfect. A found event is "
    "right if it shares at least 10% of the time that it and a true event of its class cover.",
    "f1_25": "The same, at 25%.",
    "f1_50": "The same, at 50%.",
    "frame_f1": "F1 of moments instead of events, averaged over the classes.",
    "frame_accuracy": "The share of the labelled time in which every class is right.",
    "edit": "How alike the true and the found order of events are, whatever their times.",
    "map_50": "Mean average precision: how well right events are ranked above false ones, at 50%.",
    "map": "The same, averaged over overlaps from 50% to 95%.",
}
_PROBES = {
    "shuffled_fields": "The flow fields of each stack come in a random order.",
    "shuffled_frames": "Neighbouring frames are shuffled, and their flow is computed again.",
    "recoloured": "The frames' colours are replaced.",
}


def tested_streams(result: Evaluation) -> list[str]:
    return [name for name, value in _main_scores(result).items() if value is not None]


def verdict(result: Evaluation) -> str:
    value, unseen = (
        _main_scores(result)[whole_of(tested_streams(result))],
        f"{result.subset} sample",
    )
    if result.events is not None:
        return (
            f"On {counted(result.events, 'event')} in "
            f"{counted(result.videos, f'{result.subset} recording')}, its F1@50 is {value:.2f}, "
            "where 1 means that it finds every event, at about the right times, and nothing else."
        )
    if "map" in result.metrics:
        return (
            f"On {counted(result.videos, unseen)}, its mean average precision (mAP) is "
            f"{value:.2f}, where 1 means that it ranks every class's samples above all others."
        )
    return f"It names the right class for {value:.1%} of {counted(result.videos, unseen)}."


def headlines(result: Evaluation) -> list[Headline]:
    measure, values = _main_measure(result), _main_scores(result)
    style, name = (".1%", "right") if measure == "top1" else (".2f", MEASURE_NAMES[measure])
    captions = {"fused": "with both streams", "rgb": "with RGB alone", "flow": "with flow alone"}
    return [
        Headline(f"{values[stream]:{style}}", f"{name}, {caption}", stream)
        for stream, caption in captions.items()
        if values[stream] is not None
    ]


def warnings(result: Evaluation) -> Iterator[str]:
    if leaked := result.groups_also_trained_on:
        yield (
            f"The lists put {counted(leaked, 'test group')} in training too, which flatters these "
            "scores. A group is the clips of one recording or person."
        )
    if failed := result.failed:
        of_test = result.unusable_test_videos
        yield f"Unusable videos left out: {len(failed)} in all, {of_test} from the test subset."
    yield from result.notes


def tables(result: Evaluation) -> Iterator[Block]:
    streams, names = tested_streams(result), STREAM_NAMES | {"fused": f"Fused ({result.fusion})"}
    note = f"On the {result.subset} subset of split {result.split}."
    if result.events is None:
        note += f" A sample's scores are the mean of {result.views} views (moments x crops)."
    yield Table(
        "accuracy",
        f"{result.subset.title()} scores",
        ["Model", *(MEASURE_NAMES[measure] for measure in result.metrics)],
        [[names[s], *(table[s] for table in result.metrics.values())] for s in streams],
        note,
        measure_terms(list(result.metrics)),
    )
    if probes := result.probes:
        rows = [
            [probe, *(top1[s] for s in streams)]
            for probe, top1 in ({"none": result.metrics["top1"]} | probes).items()
        ]
        yield probe_table(["Probe", *(names[s] for s in streams)], rows)
    if failed := result.failed:
        rows = [[each["video"], each["reason"]] for each in failed]
        yield Table("unusable", "Unusable videos", ["Video", "Reason"], rows)


def probe_table(columns: Sequence[str], rows: Rows) -> Table:
    note = "A probe damages the input in one way. The drop shows how much a stream relies on that."
    used = {row[columns.index("Probe")] for row in rows}
    terms = {probe: meaning for probe, meaning in _PROBES.items() if probe in used}
    return Table("probes", "Top-1 under probes", columns, rows, note, terms)


def gain(result: Evaluation, streams: Mapping[str, Scores]) -> Iterator[Block]:
    if "fused" not in streams:
        return
    hits = {name: scores.hits() for name, scores in streams.items()}
    better = max(("rgb", "flow"), key=lambda name: hits[name].mean())
    lead = paired_interval(hits["fused"] - hits[better], streams["fused"].groups or ())
    if lead.low == lead.high == 0:
        yield f"The fusion is as often right as the better stream, {STREAM_NAMES[better]}."
    else:
        yield (
            f"Fused top-1 differs from that of the better stream, {STREAM_NAMES[better]}, by "
            f"{lead.mean:+.3f}, which is {lead.verdict}. With other videos of this kind, the "
            f"difference would likely lie from {lead.low:+.3f} to {lead.high:+.3f} (95% interval)."
        )
    if result.flow_verdict:
        yield result.flow_verdict


def measure_terms(measures: Sequence[str]) -> dict[str, str]:
    meanings = _OF_EVENTS if "f1_50" in measures else _OF_CLASSES
    return {MEASURE_NAMES[each]: meanings[each] for each in measures if each in meanings}


def own_first(streams: Collection[str]) -> list[str]:
    """People want to see the whole model's answer before those of its streams."""
    return sorted(streams, key=lambda name: name != whole_of(streams))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def _main_measure(result: Evaluation) -> str:
    return next(each for each in ("f1_50", "map", "top1") if each in result.metrics)


def _main_scores(result: Evaluation) -> Mapping[str, float | None]:
    return result.metrics[_main_measure(result)]
