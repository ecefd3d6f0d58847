"""Clicking through reports in Chromium, as files and in MLflow's preview."""

import sys

import numpy as np
import pytest
from playwright.sync_api import expect

from browsers import (
    browser_page,
    expect_playing,
    needs_chromium,
    open_report_in_mlflow,
    shown_cases,
)
from local_servers import free_port, serving
from made_reports import NAMES

pytestmark = [needs_chromium, pytest.mark.cluster]


def through_classes(report):
    report.locator("#figure-confusion-rgb a", has_text="<b>x</b> → 跳舞: 2").click()
    expect(shown_cases(report).locator("h4")).to_have_count(2)
    expect_playing(shown_cases(report).first)
    report.locator("#figure-confusion a").click()
    expect(shown_cases(report)).to_have_count(1)
    expect(shown_cases(report).locator("tr")).to_contain_text(["跳舞", "walk", "नृत्य", "walk"])
    report.get_by_role("link", name="All suspects").click()
    expect(shown_cases(report, "suspects")).to_contain_text("odd.mp4")
    expect_playing(shown_cases(report, "suspects"))


def through_events(report):
    report.get_by_role("link", name="1 false").click()
    expect(shown_cases(report)).to_have_count(1)
    expect(shown_cases(report)).to_contain_text("<b>x</b>, 0:15 to 0:17")
    expect_playing(shown_cases(report))
    report.get_by_role("link", name="1 missed").click()
    expect(shown_cases(report).locator("h4")).to_have_text("Missed “跳舞” in room.mp4")


def through_a_study(report):
    report.get_by_role("link", name="<b>x</b>: all mistakes").click()
    expect(shown_cases(report).locator("h4")).to_have_text(["clip0.mp4", "clip1.mp4"])
    expect_playing(shown_cases(report).first)


WALKS = {
    "of_four_classes": through_classes,
    "of_events": through_events,
    "of_a_study": through_a_study,
}


@pytest.fixture
def page():
    with browser_page() as page:
        yield page


@pytest.fixture(scope="module")
def run_pages(reports, tmp_path_factory):
    """The address of a run that holds each kind of report."""
    from twostream.tracking.client import connect
    from twostream.tracking.config import TrackingConfig

    uri, port, pages = f"sqlite:///{tmp_path_factory.mktemp('mlflow')}/mlflow.db", free_port(), {}
    client, experiment = connect(TrackingConfig(uri=uri))
    for kind in WALKS:
        run = client.create_run(experiment).info.run_id
        client.log_artifact(run, getattr(reports, kind)())
        pages[kind] = f"http://127.0.0.1:{port}/#/experiments/{experiment}/runs/{run}"
    command = [sys.executable, "-m", "twostream", "ui", "--port", port, "--tracking-uri", uri]
    with serving(command, f"http://127.0.0.1:{port}/health"):
        yield pages


@pytest.mark.parametrize("kind", WALKS)
def test_a_file_leads_to_a_playing_clip_and_asks_for_nothing(page, reports, kind):
    requests, file = [], getattr(reports, kind)().as_uri()
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file)
    WALKS[kind](page)
    expect(page.locator("b")).to_have_count(0)
    assert [url for url in requests if not url.startswith("data:")] == [file]


@pytest.mark.parametrize("kind", WALKS)
def test_mlflows_preview_leads_to_a_playing_clip(page, run_pages, kind):
    page.goto(run_pages[kind])
    WALKS[kind](open_report_in_mlflow(page))


def test_it_works_where_scripts_are_blocked(reports):
    with browser_page(java_script_enabled=False) as page:
        page.goto(reports.of_four_classes().as_uri())
        page.locator("#figure-confusion a").click()
        expect(shown_cases(page).locator("h4")).to_have_text("clip2.mp4")
        expect(shown_cases(page).locator("video")).to_be_in_viewport()
        page.locator("#mistakes input").check()
        expect(shown_cases(page)).to_have_count(4)


@pytest.mark.parametrize("count", [15, 101])
def test_many_long_names_can_be_told_apart_and_fit_a_narrow_window(page, reports, count):
    long = (f"Pretending to put thing {n} next to something else" for n in range(count - 4))
    labels = np.arange(count).repeat(3)
    answers = np.roll(labels, -1)  # The last sample of each class is taken for the next class.
    report = reports.of_classes(f"c{count}", [*NAMES, *long], labels, {"rgb": answers})
    page.set_viewport_size({"width": 500, "height": 800})
    page.goto(report.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 500
    rows = page.locator("#figure-confusion text[text-anchor=end]:has(title)")
    assert len(set(rows.evaluate_all("all => all.map(row => row.firstChild.data)"))) == count
    page.locator("#figure-confusion a", has_text="跳舞 → नृत्य").click()
    expect(shown_cases(page).locator("h4")).to_have_text("clip5.mp4")
