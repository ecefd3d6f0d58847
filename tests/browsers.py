"""A real Chromium that can reach nothing but this machine."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
needs_chromium = pytest.mark.skipif(
    not CHROMIUM and "CI" not in os.environ, reason="needs Chromium"
)
expect.set_options(timeout=60_000)


@contextmanager
def browser_page(**options):
    only_here = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[only_here])
        page = browser.new_page(viewport={"width": 1280, "height": 800}, **options)
        page.set_default_timeout(60_000)
        yield page
        browser.close()


def shown_cases(report, gallery="mistakes"):
    return report.locator(f"#{gallery} article:visible")


def expect_playing(case):
    video = case.locator("video")
    expect(video).to_be_in_viewport()
    expect(video).not_to_have_js_property("videoWidth", 0)
    expect(video).to_have_js_property("paused", False)
    expect(video).not_to_have_js_property("currentTime", video.evaluate("v => v.currentTime"))


def open_report_in_mlflow(page):
    """From a run's page. Returns the frame of the preview."""
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("report.html", exact=True).first.click()
    return page.frame_locator("iframe.mlflow-html-iframe")
