"""Submitted jobs, left alone and then disturbed. Later tests go on from the earlier ones' work."""

import re
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from cluster.hosts import HEAD, wait_for
from cluster.relay import Trap
from pipeline import projects
from twostream import load_model, open_store
from twostream.storage import locate
from twostream.store.layers import FRAMES
from untrained import save_untrained, upload

pytestmark = pytest.mark.cluster

RECIPE, CALM_STORE = "s3://twostream/recipe.yaml", "s3://twostream/calm/store"
VIDEOS, EPOCHS, STEPS, TRIALS = 48, 4, 16, 4
STREAMS = ("rgb", "flow")
DRIVER, WORKER = r"python jobs/", r"ray::(.*Map|RayTrainWorker|ResourceTrainable|_TrialActor)"
SHARD, CHECKPOINT = r"PUT \S+/shards/", r"PUT \S+/{}-\w+/checkpoint.pt".format
CLIPS, KINDS, CLIP = 2000, 37, r"GET \S+/unlabelled/\d+"
STARTING_WEIGHTS = r"GET \S+/initial/\w+/rgb.safetensors"


def submit(lab, job, name, *overrides, store=None, **options):
    """Each name has a store, an output and an MLflow experiment of its own."""
    store = store or lab.bucket / name / "store"
    places = f"store={store}", f"output={lab.bucket}/{name}/output", f"tracking.experiment={name}"
    return lab.hosts.submit(job, RECIPE, *places, *overrides, **options)


def copies(lab, name):
    """How many times the layers hold each video: {times: videos}."""
    store = open_store(lab.bucket / name / "store")
    indexes = store.index(FRAMES), store.index(store.flow_layer())
    return Counter(len(index.placed(file.content)) for index in indexes for file in store.files())


def assert_holds_what_the_calm_store_does(lab, name):
    store, calm = (open_store(lab.bucket / each / "store") for each in (name, "calm"))
    assert store.ids == calm.ids
    for video in calm.ids:
        rows = range(calm.num_frames(video))
        assert np.array_equal(store.frames(video, rows), calm.frames(video, rows))
        # The solver's last bits may differ between processes, and tip a value over a level.
        assert np.abs(store.flow(video, rows[:-1]) - calm.flow(video, rows[:-1])).mean() < 0.01


def training_files(lab, name, file):
    folder = lab.bucket / name / "output/training"
    found = [entry.path for entry in folder.walk() if entry.path.endswith(file)]
    return {path.partition("-")[0]: folder / path for path in found}


def weights(lab, name):
    files = training_files(lab, name, "weights.safetensors")
    return {stream: files[stream].read_bytes() for stream in STREAMS}


def runs(lab, name):
    return lab.mlflow.search_runs([lab.mlflow.get_experiment_by_name(name).experiment_id])


def curves(lab, name):
    return {
        (run.info.run_name, metric): sorted(
            (point.step, point.value)
            for point in lab.mlflow.get_metric_history(run.info.run_id, metric)
            if point.step <= EPOCHS  # One more point may repeat the kept epoch's.
        )
        for run in runs(lab, name)
        for metric in ("train/loss", "val/log_loss")
        if run.data.tags["stage"] == "train"
    }


def trap(lab, pattern, disturbance, **options):
    """It is armed once the earlier ones have sprung."""
    lab.s3.traps.append(armed := Trap(pattern, partial(disturbance, lab), **options))
    return armed


def assert_sprung(*traps):
    for each in traps:
        assert each.sprung.wait(60), each.pattern


def kill_worker(lab, address):
    lab.hosts.kill(WORKER, address)


def kill_driver(lab, _):
    """Its workers must follow it. S3 is shut to them, or they might finish so little work first."""
    lab.s3.is_down = True
    lab.hosts.kill(DRIVER, HEAD)
    wait_for(lambda: not lab.hosts.processes(WORKER))
    lab.s3.is_down = False


def lose_node(lab, _):
    lab.hosts.lose(lab.hosts.worker)


def s3_outage(lab, _):
    lab.s3.is_down = True
    time.sleep(20)
    lab.s3.is_down = False


@pytest.fixture(scope="module")
def calm(_lab):
    """The whole pipeline, undisturbed."""
    lab = _lab
    lab.hosts.add_worker_if_lost()
    lab.hosts.wait_until_whole()
    lab.s3.requests.clear()
    # Or the first host to start would finish so little work alone.
    lab.s3.gates[SHARD] = lambda: len(lab.s3.senders(SHARD)) == 2
    result = submit(lab, "run", "calm").result()
    lab.s3.gates.clear()
    return result | {"requests": list(lab.s3.requests)}


def test_the_whole_pipeline_runs_from_s3_to_s3_on_both_hosts(calm, lab):
    lab.s3.requests += calm["requests"]
    both = {HEAD, lab.hosts.worker}
    # The worker's one core is the GPU pool's, so its shards came through that pool.
    assert lab.s3.senders(r"PUT \S+/flow-\S+/shards/") == both
    assert lab.s3.senders(STARTING_WEIGHTS) == both

    assert calm["videos"] == 12
    assert calm["model"].startswith("s3://") and calm["report"].startswith("s3://")
    assert copies(lab, "calm") == {1: 2 * VIDEOS}

    logged = runs(lab, "calm")
    assert {run.info.status for run in logged} == {"FINISHED"}
    stages = Counter(run.data.tags["stage"] for run in logged)
    assert stages >= Counter(run=1, extract=1, train=2, sweep=1, trial=TRIALS, evaluate=1)
    assert lab.mlflow.get_run(calm["run_id"]).data.metrics["test/fused/top1"] == pytest.approx(
        calm["top1"]["fused"]
    )
    artifacts = {entry.path.rpartition("/")[2] for entry in (lab.bucket / "mlflow").walk()}
    assert {"recipe.yaml", "report.html", "model.safetensors"} <= artifacts


def test_plug_ins_reach_every_worker_and_a_frozen_stream_is_cached_on_s3(calm, lab):
    overrides = (
        *("model.rgb.backbone=mine:Net", "model.flow.backbone=mine:Net", "model.fusion=mine:Sum"),
        *("train.loss=mine:loss", "train.rgb.layers=head", "train.epochs=1", "sweep.trials=2"),
    )
    folder = Path(__file__).with_name("plug_ins")
    wrapper = "sh", "-c", f'PYTHONPATH=$PYTHONPATH:{folder} exec "$@"', "sh"
    result = submit(lab, "run", "own", *overrides, store=CALM_STORE, wrapper=wrapper).result()
    assert (result["fusion"], result["videos"]) == ("mine:Sum", 12)
    assert lab.s3.senders(r"GET \S+/initial/\w+/flow.safetensors") == {HEAD, lab.hosts.worker}
    files = [entry.path for entry in locate(result["model"]).walk()]
    assert sum(name.startswith("frozen-") for name in files) == 1


def test_elastic_training_goes_on_without_a_lost_node(calm, lab):
    loss = trap(lab, CHECKPOINT("rgb"), lose_node, skip=4)
    overrides = "train.workers=[1,2]", "model.flow=null"
    submit(lab, "train", "elastic", *overrides, store=CALM_STORE).result()
    assert_sprung(loss)
    assert len(lab.s3.senders(STARTING_WEIGHTS)) == 2
    assert [step for step, _ in curves(lab, "elastic")["train rgb", "train/loss"]] == [1, 2, 3, 4]


def test_extraction_survives_kills_and_an_outage_and_follows_the_cluster(calm, lab_as_left):
    lab = lab_as_left
    lab.hosts.lose(lab.hosts.worker)
    lab.hosts.wait_until_whole()

    def add_node(lab, _):
        lab.hosts.add_worker_if_lost()
        wait_for(lambda: "going on with 1 GPUs" in job.log.read_text())

    # After one shard the head waits for the newcomer, which would otherwise find nothing left.
    growth = trap(lab, SHARD, add_node)
    lab.s3.gates[f"{HEAD} {SHARD}"] = lambda: (
        growth.sprung.is_set()
        and (
            lab.hosts.worker in lab.s3.senders(SHARD)
            or not lab.s3.matching(r"PUT \S+/frames/commits/")
        )
    )
    traps = (
        trap(lab, r"GET \S+\.mp4", kill_worker),
        trap(lab, SHARD, kill_worker, midway=True),
        trap(lab, r"PUT \S+/commits/", s3_outage),
        trap(lab, r"PUT \S+/frames/commits/", kill_driver, skip=2),
    )
    job = submit(lab, "extract", "rough")
    job.failure()
    assert_sprung(*traps)
    assert lab.s3.senders(SHARD) == {HEAD, lab.hosts.worker}

    loss = trap(lab, f"{lab.hosts.worker} {SHARD}", lose_node, midway=True)
    lab.s3.gates[SHARD] = loss.sprung.is_set
    result = submit(lab, "extract", "rough").result()
    assert_sprung(loss)
    assert 0 < result["reused"] < VIDEOS and result["failed"] == []
    assert copies(lab, "rough") == {1: 2 * VIDEOS}
    assert_holds_what_the_calm_store_does(lab, "rough")


def test_training_is_unchanged_by_dead_workers_a_lost_node_and_outages(calm, lab):
    traps = (
        trap(lab, CHECKPOINT("rgb"), kill_worker, skip=1, midway=True),
        trap(lab, CHECKPOINT("rgb"), kill_driver, skip=4),
    )
    submit(lab, "train", "shaken", store=CALM_STORE).failure()
    assert_sprung(*traps)
    checkpoint = training_files(lab, "shaken", "checkpoint.pt")["rgb"].read_bytes()
    assert not any(secret.encode() in checkpoint for secret in lab.secrets)

    def outages(lab, address):
        lab.tracking.is_down, lab.mlflow_back_at = True, time.monotonic() + 60
        s3_outage(lab, address)

    def replace_node(lab, address):
        lose_node(lab, address)
        lab.hosts.add_worker_if_lost()

    lab.s3.requests.clear()
    traps = (
        trap(lab, CHECKPOINT("rgb"), outages),
        trap(lab, CHECKPOINT("flow"), replace_node, skip=4),
    )
    job = submit(lab, "train", "shaken", store=CALM_STORE)
    # MLflow comes back only once training is over, so training cannot have waited for it.
    wait_for(lambda: lab.s3.senders(r"PUT \S+/flow-\w+/weights") or job.process.poll() is not None)
    time.sleep(max(lab.mlflow_back_at - time.monotonic(), 0))
    lab.tracking.is_down = False
    job.result()
    assert_sprung(*traps)

    assert len(lab.s3.matching(CHECKPOINT("rgb"))) < STEPS, "It did not resume"
    assert weights(lab, "shaken") == weights(lab, "calm")
    assert curves(lab, "shaken") == curves(lab, "calm")
    assert [len(curve) for curve in curves(lab, "shaken").values()] == [EPOCHS] * 4


def test_a_killed_sweep_repeats_no_trial_and_duplicates_no_run(calm, lab):
    def trials():
        sweeps = lab.bucket / "shaken/output/sweeps"
        files = (entry.path for entry in sweeps.walk() if "/trial-" in entry.path)
        return {path: (sweeps / path).read_json() for path in files if path.endswith(".json")}

    kill = trap(lab, r"PUT \S+/trial-\d+.json", kill_driver, skip=2)
    submit(lab, "sweep", "shaken", store=CALM_STORE).failure()
    assert_sprung(kill)
    before = trials()
    assert len(before) == 2

    lab.s3.requests.clear()
    result = submit(lab, "evaluate", "shaken", store=CALM_STORE).result()
    assert len(lab.s3.matching(r"PUT \S+/trial-\d+.json")) == TRIALS - 2
    assert before.items() <= trials().items()
    assert result["top1"] == calm["top1"]
    shaken, undisturbed = (
        Counter(run.info.run_name for run in runs(lab, name)) for name in ("shaken", "calm")
    )
    del shaken["model"], undisturbed["model"]  # `train` logs one more
    assert shaken == undisturbed
    assert {run.info.status for run in runs(lab, "shaken")} == {"FINISHED"}


def test_two_extractions_at_once_leave_the_store_correct(calm, lab):
    lab.s3.gates[SHARD] = lambda: all("48 videos to compute" in job.log.read_text() for job in jobs)
    jobs = [submit(lab, "extract", "raced", "flow.device=cpu", f"name={name}") for name in "ab"]
    assert [job.result()["videos"] for job in jobs] == [VIDEOS, VIDEOS]
    assert_holds_what_the_calm_store_does(lab, "raced")


def test_a_damaged_shard_fails_the_job_and_the_next_extraction_mends_it(calm, lab):
    shards = lab.bucket / "mended/store/frames/shards"
    for entry in (lab.bucket / "calm/store").walk():
        content = (lab.bucket / "calm/store" / entry.path).read_bytes()
        (lab.bucket / "mended/store" / entry.path).write_bytes(content)

    def damage(*_):
        for entry in shards.walk():
            (shards / entry.path).write_bytes(bytes(entry.size))

    trap(lab, STARTING_WEIGHTS, damage)  # after the job has looked the store over
    log = submit(lab, "train", "mended", "train.workers=1", "train.max_restarts=0").failure()
    assert f"twostream: The shard {shards}/" in log and "`twostream extract` mends it" in log
    assert "Traceback" not in log
    ended = {run.data.tags["stage"]: run.info.status for run in runs(lab, "mended")}
    assert ended["run"] == "FAILED" and "RUNNING" not in ended.values()

    assert submit(lab, "extract", "mended").result()["computed"] == VIDEOS
    assert copies(lab, "mended") == {1: 2 * VIDEOS}
    assert_holds_what_the_calm_store_does(lab, "mended")


def test_a_full_disk_is_named(lab):
    log = submit(lab, "extract", "full", "model.flow=null", store=lab.small_disk).failure()
    assert f"twostream: The disk that holds {lab.small_disk}/" in log and "Traceback" not in log


def test_a_stopped_job_ends_its_run_as_killed(lab):
    lab.s3.gates[SHARD] = lambda: False
    job = submit(lab, "extract", "stopped", "model.flow=null")
    wait_for(lambda: lab.s3.matching(SHARD))
    lab.hosts.stop_jobs()
    assert "The same command goes on from here" in job.wait()[1]
    assert {run.info.status for run in runs(lab, "stopped")} == {"KILLED"}


def test_a_job_that_cannot_work_says_why_at_its_start(lab):
    unshared = submit(lab, "run", "refused", store=lab.hosts.disk / "store")
    too_many = submit(lab, "doctor", "refused", "train.workers=3")
    no_mlflow = submit(lab, "doctor", "refused", "tracking.uri=http://127.0.0.1:9")
    assert f"On the node {lab.hosts.worker}: `store` is not the place" in unshared.failure()
    assert "has 2 cores and 1 GPUs, too few for train.workers=3" in too_many.failure()
    assert "MLflow does not answer at http://127.0.0.1:9" in no_mlflow.failure()
    assert lab.s3.matching(r"PUT \S+/refused/\S+/shards/") == []


def test_no_secret_is_in_any_log_run_model_or_recipe(calm, lab):
    folder = lab.hosts.folder
    logs = [*folder.glob("job-*.log"), *folder.glob("host*/ray/session_2*/logs/**/*")]
    places = {str(log): log.read_bytes() for log in logs if log.is_file()}
    assert any("worker-" in name for name in places)
    for entry in lab.bucket.walk():  # MLflow's artifacts too
        places[entry.path] = (lab.bucket / entry.path).read_bytes()
    places["runs"] = repr(
        lab.mlflow.search_runs([each.experiment_id for each in lab.mlflow.search_experiments()])
    ).encode()
    places["models"] = repr(lab.mlflow.search_model_versions()).encode()
    assert b"***@" in b"".join(places.values()), "the tracking URI was shown nowhere"
    for secret in lab.secrets:
        assert [name for name, content in places.items() if secret.encode() in content] == []


def test_each_unlabelled_video_is_classified_once_though_a_node_is_lost(lab, tmp_path):
    colours = list(projects.COLOURS.values())
    kinds = [
        projects.write_clip(
            tmp_path / f"{n}.y4m", projects.sliding(n, n % 3, frames=4), colours[n % 3]
        )
        for n in range(KINDS)
    ]
    prefix, out = lab.bucket / "unlabelled", lab.bucket / "answers.parquet"
    names = upload(kinds, CLIPS, prefix)
    (prefix / "bad.mp4").write_bytes(b"no video")
    # The model is on the head's own disk, which the other host cannot see.
    folder = save_untrained(
        lab.hosts.folder / "host2/model", projects.RECIPE, projects.BOTH_STREAMS
    )
    model = load_model(folder)
    expected = [model.predict(kind)["top"][0] for kind in kinds]
    assert len({round(each["probability"], 4) for each in expected}) > KINDS / 2

    worker = lab.hosts.worker
    loss = Trap(f"{worker} {CLIP}", lab.hosts.lose, skip=300)
    lab.s3.traps.append(loss)
    # Or the first host to start might leave the other too little.
    lab.s3.gates[CLIP] = lambda: len(lab.s3.senders(CLIP)) == 2 and lab.s3.gates.clear()
    job = lab.hosts.submit("predict", lab.hosts.disk / "model", prefix, "--out", out, as_json=False)

    assert f"1 of {CLIPS + 1:,} videos are bad" in job.failure()
    assert loss.sprung.is_set() and lab.s3.senders(CLIP) == {HEAD, worker}
    with out.local_copy() as path:
        *rows, bad = pq.read_table(path).to_pylist()
    assert (bad["video"], bad["label"]) == (f"{prefix}/bad.mp4", None)
    assert [row["video"] for row in rows] == names
    for number, row in enumerate(rows):
        single = expected[number % KINDS]
        assert row["label"] == single["label"]
        assert row["probability"] == pytest.approx(single["probability"], abs=1e-5)
    reads = Counter(re.search(CLIP, line)[0] for line in lab.s3.matching(CLIP))
    assert reads.total() - len(reads) <= 2 * 64  # Only what the lost node had in hand is redone.
