"""The package as scripts and notebooks use it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import twostream as package

from .projects import BOTH_STREAMS

TWICE = f"""
import json, logging, os, sys
import psutil
import twostream

def state():
    loggers = [logging.getLogger(name) for name in ("", "twostream")]
    return {{
        "environment": dict(os.environ),
        "logging": [repr((each.level, each.handlers, each.propagate)) for each in loggers],
        "records": repr(logging.getLogRecordFactory()),
        "ray": "ray" in sys.modules and sys.modules["ray"].is_initialized(),
        "children": [child.cmdline() for child in psutil.Process().children()],
        "folder": os.getcwd(),
    }}

logging.basicConfig(filename="caller.log")
states, results = [state()], []
for settings in ({{"evaluate.positions": 2}}, {BOTH_STREAMS}):
    results.append(twostream.run("tiny.yaml", settings))
    states.append(state())
logging.warning("Still heard")
print(json.dumps([states, results]))
"""


@pytest.mark.cluster
def test_two_runs_in_a_script_leave_it_as_it_was(finished):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("RAY_")}
    printed = subprocess.check_output([sys.executable, "-c", TWICE], env=environment)

    states, results = json.loads(printed)
    for key, before in states[0].items():
        assert [states[1][key], states[2][key]] == [before, before], key
    assert [result["top1"]["rgb"] for result in results] == [1, 1]
    assert [result["fusion"] for result in results] == [None, "mean"]
    assert "Still heard" in Path("caller.log").read_text()


def test_dir_shows_the_public_names_and_each_of_them_works():
    names = {name for name in dir(package) if not name.startswith("_")}
    assert names == {
        *("run", "extract", "train", "sweep", "evaluate", "study", "doctor"),
        *("audit", "compare", "runs"),
        *("load_model", "open_store", "compute_flow", "StoreDataset"),
        *("Backbone", "FeatureFusion", "InputError"),
    }
    assert all(callable(getattr(package, name)) for name in names)
