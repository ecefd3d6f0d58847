"""Real runs' reports and the MLflow UI, in a real browser."""

import re
import shlex
import sys
from pathlib import Path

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

pytestmark = needs_chromium


@pytest.fixture
def page():
    with browser_page() as page:
        yield page


def watch_a_mistake_of_rgb(report):
    report.locator("#figure-confusion-rgb a").first.click()
    expect(
        shown_cases(report).first.locator("tr", has_text="RGB").locator(".wrong")
    ).to_be_visible()
    expect_playing(shown_cases(report).first)


def test_the_report_is_whole_without_a_network(page, result):
    requests, file = [], Path(result["report"]).as_uri()
    page.on("request", lambda request: requests.append(request.url))
    page.goto(file)
    expect(page.locator(".summary")).to_contain_text(f"{result['top1']['fused']:.1%}")
    expect(page.locator("#table-classes")).to_contain_text("<b>x</b>")
    expect(page.locator("#table-fusions .chosen")).to_have_count(1)
    watch_a_mistake_of_rgb(page)
    assert [url for url in requests if not url.startswith("data:")] == [file]


def test_a_report_of_events_has_each_recording_and_a_command_that_outlives_a_move(page, found):
    page.goto(Path(found["report"]).as_uri())
    expect(page.locator("svg.timeline")).to_have_count(found["videos"])
    counts = page.locator("#table-events td:nth-child(2)").all_inner_texts()
    assert sum(map(int, counts)) == found["events"]
    _, command, model, _ = shlex.split(page.locator("pre").inner_text())
    assert command == "detect" and not Path(model).is_absolute()
    assert (found["folder"] / model).samefile(found["model"])
    page.locator("#mistakes .links a").first.click()  # Flow alone cannot tell the colours apart.
    expect_playing(shown_cases(page).first)


def test_the_printed_link_leads_to_the_trials_and_the_report(page, experiment, result):
    port = free_port()
    command = [sys.executable, "-m", "twostream", "ui", "--port", port]
    command += ["--tracking-uri", experiment.tracking_uri]
    with serving(command, f"http://127.0.0.1:{port}/health") as printed:
        laptop = page.viewport_size
        page.set_viewport_size({"width": 1500, "height": 1300})  # MLflow draws only rows in view.
        page.goto(re.search(r"Open (http\S+)", printed)[1])
        for name in ("small", "sweep"):
            row = page.locator(".ag-row", has=page.get_by_role("link", name=name, exact=True)).first
            row.locator("button[data-component-id*=runnamecellrenderer]").first.click()
        expect(page.get_by_role("link", name="trial-002 cross_attention")).to_be_visible()

        page.get_by_role("link", name="small", exact=True).first.click()
        page.set_viewport_size(laptop)
        watch_a_mistake_of_rgb(open_report_in_mlflow(page))
