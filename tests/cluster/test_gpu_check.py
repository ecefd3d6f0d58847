"""`make gpu-check`, rehearsed on the CPU without the libraries that a bare GPU host lacks."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from cluster.hosts import CHECKOUT

LACKING = ["ray", "mlflow", "av", "boto3", "botocore", "optuna"]
LACKING += ["anyascii", "defusedxml", "openpyxl", "rapidfuzz"]


def rehearse(folder, checks, lacking=LACKING):
    """Returns the ended process, and the page's GPU rows by their first cell."""
    (folder / "sitecustomize.py").write_text(f"import sys; sys.modules |= dict.fromkeys({lacking})")
    page = folder / "performance.md"
    shutil.copy(CHECKOUT / "docs/performance.md", page)
    ended = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu_check", *checks, "--rehearse", "--page", page],
        cwd=CHECKOUT,
        env=os.environ | {"PYTHONPATH": f"{folder}:{CHECKOUT / 'platform'}"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    print(ended.stdout, ended.stderr)
    sections = "".join(re.findall(r"(?s)<!-- \w+-gpu -->(.*?)<!--", page.read_text()))
    lines = (line.split("|")[1:-1] for line in sections.splitlines() if line.startswith("|"))
    return ended, {first.strip(" `"): [cell.strip() for cell in rest] for first, *rest in lines}


def assert_agrees(row):
    _, probabilities, features = row
    assert float(probabilities) < 0.02 and features == "0.0%"


@pytest.mark.cluster
def test_it_goes_on_after_a_failure_and_writes_the_tables(tmp_path):
    checks = ["flow", "i3d", "speed", "timm", "frozen", "events"]
    ended, rows = rehearse(tmp_path, checks, [*LACKING, "twostream.models.backbones.i3d"])

    assert ended.returncode == 1
    assert re.findall(r"FAILED (\w+): (\w+)", ended.stdout) == [("i3d", "ModuleNotFoundError")]
    assert rows["i3d"][0] == "**failed**"
    assert re.fullmatch(r"[\d,]+ \((met|missed)\)", rows["tvl1"][0])
    assert all(re.fullmatch(r"[\d.]+x \(\w+\)", rows[stream][2]) for stream in ("RGB", "Flow"))
    assert_agrees(rows["timm"])
    assert_agrees(rows["frozen"])
    assert rows["events"][-1] == "0.0%"


@pytest.mark.slow
def test_every_other_kind_of_backbone(tmp_path):
    kinds = ["transformers", "torchvision", "i3d", "slowfast", "c3d", "cnn_m"]
    ended, rows = rehearse(tmp_path, kinds)
    assert ended.returncode == 0
    for kind in kinds:
        assert_agrees(rows[kind])
