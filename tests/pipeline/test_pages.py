"""The MLflow UI and the report, in a real browser."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from local_servers import free_port, serving

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
pytestmark = pytest.mark.skipif(not CHROMIUM and "CI" not in os.environ, reason="needs Chromium")
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    only_here = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[only_here])
        page = browser.new_page(viewport={"width": 1500, "height": 1000})
        page.set_default_timeout(60_000)
        yield page
        browser.close()


def test_the_report_is_whole_without_a_network(page, result):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path(result["report"]).as_uri())
    expect(page.locator("#accuracy tr").last).to_contain_text(f"{result['top1']['fused']:.3f}")
    expect(page.locator("#classes")).to_contain_text("<b>x</b>")
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) >= 6 and all(widths)
    assert [url for url in requests if not url.startswith("data:")] == [page.url]


def test_the_printed_link_leads_to_the_trials_and_the_figures(page, experiment, result):
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "twostream",
        "ui",
        "--port",
        port,
        "--tracking-uri",
        experiment.tracking_uri,
    ]
    with serving(command, f"http://127.0.0.1:{port}/health") as printed:
        page.goto(re.search(r"Open (http\S+)", printed)[1])
        for name in ("small", "sweep"):
            row = page.locator(".ag-row", has=page.get_by_role("link", name=name, exact=True)).first
            row.locator("button[data-component-id*=runnamecellrenderer]").first.click()
        expect(page.get_by_role("link", name="trial-002 cross_attention")).to_be_visible()

        page.get_by_role("link", name="small", exact=True).first.click()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("figures", exact=True).click()
        page.get_by_text("confusion.png").click()
        figure = page.locator("img[src^='blob:']:visible").first
        expect(figure).to_be_visible()
        assert figure.evaluate("image => image.naturalWidth") > 500
