"""What MLflow's pages and the terminal say of a job that finished, failed, resumed or repeated."""

import re
import sys
from contextlib import chdir
from pathlib import Path

import pytest
from playwright.sync_api import expect

import twostream as package
from local_servers import free_port, serving
from twostream.errors import JobError
from twostream.stages import evaluate
from twostream.tracking.client import existing_mlflow
from twostream.tracking.config import TrackingConfig

from .test_pages import page as page

DESCRIPTION = "mlflow.note.content"


def children(client, parent):
    query = f"tags.`mlflow.parentRunId` = '{parent.info.run_id}'"
    return {run.info.run_name: run for run in client.search_runs(["1"], query)}


def everything():
    with existing_mlflow(TrackingConfig()) as client:
        runs = {run.info.run_id: run.to_dictionary() for run in client.search_runs(["1"])}
        return runs, [(each.name, each.version) for each in client.search_model_versions()]


def test_the_run_and_its_model_version_tell_the_result(experiment, result):
    client, _ = experiment.runs()
    parent, top1 = client.get_run(result["run_id"]), result["top1"]
    (version,) = client.search_model_versions(f"run_id = '{result['run_id']}'")
    scores = f"Top-1 on 30 test samples: fused {top1['fused']:.3f}, RGB {top1['rgb']:.3f}"
    for text in (parent.data.tags[DESCRIPTION], version.description):
        assert scores in text and f"twostream predict models:/small/{version.version} " in text
    assert "backbone: test_resnet" in version.description
    assert float(version.tags["test/fused/top1"]) == pytest.approx(top1["fused"], abs=1e-4)
    assert parent.data.params["model.fusion"] == result["fusion"]
    assert result["why_chosen"] in parent.data.tags[DESCRIPTION]
    by_run = package.load_model(f"runs:/{result['run_id']}/model", None, experiment.tracking_uri)
    assert by_run.card == package.load_model(result["model"]).card

    trials = children(client, children(client, parent)["sweep"])
    (chosen,) = [name for name, run in trials.items() if "chosen" in run.data.tags]
    assert chosen.split()[0] == experiment("sweep").json["best"]["trial"]
    baselines = {n: r.data.tags["fusion"] for n, r in trials.items() if "baseline" in r.data.tags}
    assert baselines == {"rgb-alone": "rgb-alone", "flow-alone": "flow-alone", "average": "mean"}


def test_each_training_has_its_own_time_and_its_kept_epoch(experiment, result):
    client, _ = experiment.runs()
    stages = children(client, client.get_run(result["run_id"]))
    rgb, flow = stages["train rgb"], stages["train flow"]
    assert rgb.info.end_time <= flow.info.start_time
    for run in (rgb, flow):
        curve = client.get_metric_history(run.info.run_id, "val/log_loss")[:8]
        best = min(curve, key=lambda point: point.value)
        assert run.data.metrics["val/log_loss"] == best.value
        assert run.data.metrics["kept_epoch"] == best.step


def test_a_failed_job_says_why_and_then_resumes_and_repeats(finished, twostream, monkeypatch):
    def break_down(*_):
        raise JobError("The disk <b>broke</b>.")

    command, (earlier, _) = ("run", "tiny.yaml", "train.refit=true"), everything()
    with monkeypatch.context() as patch:
        patch.setattr(evaluate, "_measure", break_down)
        failed = twostream(*command)
    assert failed.status == 1 and "Stage 5 of 6: refit" in failed.stderr
    listed = package.runs()[0]
    assert (listed["status"], listed["error"]) == ("failed", "The disk <b>broke</b>.")
    with existing_mlflow(TrackingConfig()) as client:
        parent = client.get_run(listed["run_id"])
        stages = children(client, parent)
    assert "failed:\n\n    The disk <b>broke</b>.\n" in parent.data.tags[DESCRIPTION]
    assert {name: run.info.status for name, run in stages.items()} == {
        **dict.fromkeys(("extract", "train rgb", "refit rgb"), "FINISHED"),
        "evaluate": "FAILED",
    }
    trainings = [stages[f"{stage} rgb"].data for stage in ("train", "refit")]
    assert [(each.tags["stage"], each.params["refit"]) for each in trainings] == [
        ("train", "False"),
        ("refit", "True"),
    ]

    resumed = twostream(*command)
    assert "Stage 6 of 6: evaluate" in resumed.stderr and "Stage 5" not in resumed.stderr
    runs, versions = after = everything()
    assert runs.keys() - earlier.keys() == {r.info.run_id for r in (parent, *stages.values())}
    for run in runs.values():
        assert run["info"]["status"] == "FINISHED" and "error" not in run["data"]["tags"]
    description = runs[parent.info.run_id]["data"]["tags"][DESCRIPTION]
    assert "RGB 1.000" in description and "models:/tiny/2" in description
    assert "failed" not in description and len(versions) == 2

    repeated = twostream(*command)
    assert repeated.stdout == resumed.stdout and len(repeated.stderr.splitlines()) <= 1
    assert everything() == after
    model = re.search(r"Use it  twostream predict (\S+) VIDEO", repeated.stdout)[1]
    assert Path(model, "model.json").is_file()


def test_a_description_that_somebody_edited_is_kept(finished):
    with existing_mlflow(TrackingConfig()) as client:
        client.set_tag(finished["run_id"], DESCRIPTION, "Ours to ship.")
    assert package.train("tiny.yaml")["run_id"] == finished["run_id"]
    assert everything()[0][finished["run_id"]]["data"]["tags"][DESCRIPTION] == "Ours to ship."


def test_a_run_for_events_ends_with_detect(found, twostream):
    with chdir(found["folder"]):
        printed = twostream("run", "events-quickstart", "train.cpus_per_worker=1").stdout
        (listed,) = package.runs()
    assert "Use it  twostream detect twostream-work/output/models/" in printed
    assert (listed["measure"], listed["scores"]) == ("f1_50", found["f1_50"])
    assert listed["model"] == "models:/events-quickstart/1"


@pytest.mark.cluster
def test_the_printed_link_leads_to_the_scores_the_run_and_its_model(page, finished):
    port = free_port()
    command = [sys.executable, "-m", "twostream", "ui", "--port", port]
    page.set_viewport_size({"width": 1280, "height": 800})
    with serving(command, f"http://127.0.0.1:{port}/health") as printed:
        page.goto(re.search(r"Open (http\S+)", printed)[1])
        expect(page.get_by_role("columnheader", name="test/rgb/top1").first).to_be_in_viewport()
        page.locator("[data-component-id$='chat_panel.close']").click()
        page.get_by_role("link", name="tiny", exact=True).first.click()
        expect(page.get_by_text("Top-1 on 4 test samples: RGB 1.000")).to_be_in_viewport()
        page.locator("a[href*='models/tiny/versions/1']").last.click()
        expect(page.get_by_text("twostream predict models:/tiny/1 VIDEO")).to_be_visible()
        expect(page.get_by_text("backbone: grid")).to_be_visible()
