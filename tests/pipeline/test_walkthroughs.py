"""The walk-throughs' commands, taken from their pages and run in order in an empty folder."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import pytest

from local_servers import free_port, serving

DOCS = Path(__file__).parents[2] / "docs"
COMMANDS_AND_OUTPUT = re.compile(r"```sh\n(.*?)```\n(?:(?:(?!```).)*```text\n(.*?)```)?", re.DOTALL)
USES_THE_MODEL = re.compile(r"twostream (run|predict|detect)|/invocations")
# Scores, fingerprints, the fusion and a single stream's guess differ with backbone and machine.
VARIES = re.compile(r"[+-]?\d+\.\d+|\b[0-9a-f]{16}\b|(?<=fused )\(\w+\)|(rgb|flow): \w+")

GRIDS = "data.short_side=null sweep.trials=4 " + " ".join(
    f"model.{stream}.{setting}"
    for stream in ("rgb", "flow")
    for setting in ("backbone=grid", "weights=scratch", "size=16")
)
SMALL_CLIPS = (
    f"{GRIDS} model.rgb.pooling=model model.flow.pooling=model model.flow.picture=false "
    "model.flow.spread=false model.flow.length=10 model.flow.stride=1 model.flow.unit=1"
)
SMALL_EVENTS = (
    f"{GRIDS} model.flow.stride=2 events.folds=2 events.window=32 events.width=32 events.layers=3 "
    "events.dropout=0 train.temporal.epochs=4 train.temporal.lr=0.01"
)

pytestmark = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def as_written_and_with(small):
    return pytest.mark.parametrize(
        "overrides",
        [
            pytest.param("", marks=pytest.mark.slow, id="as written"),
            pytest.param(small, marks=pytest.mark.cluster, id="with nothing to download"),
        ],
    )


def assert_shows(shown, printed, commands):
    """In a page's output, three dots stand for anything."""
    shown, printed = (" ".join(text.split()) for text in (shown, printed))
    if USES_THE_MODEL.search(commands):
        shown, printed = VARIES.sub("#", shown), VARIES.sub("#", printed)
    pattern = ".*".join(re.escape(part.strip()) for part in shown.split("..."))
    assert re.fullmatch(pattern, printed), f"The page has\n{shown}\nbut it printed\n{printed}"


def follow(page, overrides):
    """Returns all that the page's commands printed. The overrides are added to its recipe."""
    port, printed = str(free_port()), []
    define_twostream = f"""twostream() {{
        case $2 in clips|events) set -- "$@" train.cpus_per_worker=1 {overrides};; esac
        python -m twostream "$@"
    }}\n"""
    with ExitStack() as servers:
        for commands, shown in COMMANDS_AND_OUTPUT.findall((DOCS / page).read_text()):
            script = define_twostream + commands.replace("8000", port)
            shell = ["bash", "-e", "-o", "pipefail", "-c", script]
            if "mlflow models serve" in commands:
                servers.enter_context(serving(shell, f"http://127.0.0.1:{port}/ping"))
                continue
            printed.append(subprocess.check_output(shell, text=True))
            if shown:
                assert_shows(shown, printed[-1], commands)
    return "\n".join(printed)


def assert_fusion_beats_both_streams(printed, column):
    rgb, flow, fused = (
        float(row.split()[column])
        for row in re.findall(r"(?m)^(?:RGB|flow|fused \(\w+\))  +(.*)", printed)
    )
    assert fused > max(rgb, flow)


def report(printed):
    return Path(re.search(r"(?m)^Report  (.*)", printed)[1]).read_text()


@as_written_and_with(SMALL_CLIPS)
def test_from_a_folder_of_clips_to_a_served_model(overrides):
    printed = follow("walkthrough-clips.md", overrides)

    assert_fusion_beats_both_streams(printed, column=0)
    assert "Confusion matrix" in report(printed) and "<video" in report(printed)
    predicted = float(re.search(r"new.mp4: left ([\d.]+)", printed)[1])
    (served,) = json.loads(printed.splitlines()[-1])["predictions"]
    assert served["top"][0] == {"label": "left", "probability": pytest.approx(predicted, abs=2e-3)}


@as_written_and_with(SMALL_EVENTS)
def test_from_recordings_and_a_spreadsheet_to_events(overrides):
    printed = follow("walkthrough-events.md", overrides)

    assert_fusion_beats_both_streams(printed, column=2)
    assert "recording_002.mp4" in report(printed) and "<video" in report(printed)
    found, answers = (
        list(csv.DictReader(Path(name).read_text(encoding="utf-8-sig").splitlines()))
        for name in ("events.csv", "answers.csv")
    )
    true = [event for event in answers if event["path"] == "recording_004.mp4"]
    # The page's half a second is of its own backbones, and the stand-ins see much less.
    seconds = 2 if overrides else 0.5
    for edge in ("start", "end"):
        times = [float(event[edge]) for event in true]
        assert [float(event[edge]) for event in found] == pytest.approx(times, abs=seconds)
    labels = [event["label"] for event in true]
    assert re.findall(r"-->.*\n(.*)", Path("new.srt").read_text()) == labels
    bars = ElementTree.parse("pictures/new.svg").findall(".//{*}rect/{*}title")
    assert [bar.text.split(",")[0] for bar in bars] == labels
