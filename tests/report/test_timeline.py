"""The picture of events on a time axis."""

from xml.etree import ElementTree

import pytest

from twostream.report.axes import clock
from twostream.report.timeline import timeline_svg


def marks(svg):
    """The elements that stand for events, by their tooltips."""
    return {
        title.text: element
        for element in ElementTree.fromstring(svg).iter()
        if (title := element.find("{*}title")) is not None
    }


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_an_event_lies_between_the_ticks_of_its_times():
    svg = timeline_svg({"found": [(20, 40, "walk")]}, 60, ["sit", "walk"])
    at = {each.text: each.get("x") for each in ElementTree.fromstring(svg).findall("{*}text")}
    (bar,) = marks(svg).values()
    left, width, end = (float(each[:-1]) for each in (bar.get("x"), bar.get("width"), at["0:40"]))
    assert bar.get("x") == at["0:20"] and left + width == pytest.approx(end, abs=0.01)
    assert "walk" in texts(svg) and "sit" not in texts(svg)


def test_only_events_that_overlap_get_a_lane_of_their_own():
    events = [(0, 30, "a"), (10, 20, "b"), (30, 40, "b"), (35, 35, "c")]
    drawn = marks(timeline_svg({"true": events}, 60, "abc"))
    first = drawn["a, 0:00 to 0:30"].get("y")
    assert drawn["b, 0:30 to 0:40"].get("y") == first != drawn["b, 0:10 to 0:20"].get("y")
    assert float(drawn["c, at 0:35"].get("cy")) > float(first) + 13


def test_names_stay_text():
    names = ["<b>x</b>", '跳舞 & "so"', "bell\a"]
    svg = timeline_svg({"<i>": [(n, n + 1, name) for n, name in enumerate(names)]}, 5, names)
    assert {"<i>", *names[:2], "bell "} <= set(texts(svg))


def test_an_empty_recording_still_has_an_axis():
    assert "0:00" in texts(timeline_svg({"found": []}, 0, []))


@pytest.mark.parametrize(
    ("seconds", "shown"), [(0, "0:00"), (7.5, "0:07.5"), (59.97, "1:00"), (3723, "1:02:03")]
)
def test_times_read_as_on_a_clock(seconds, shown):
    assert clock(seconds) == shown
