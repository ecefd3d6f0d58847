"""Submitted jobs, left alone and then disturbed. Later tests go on from the earlier ones' work."""

import threading
import time
from collections import Counter

import pytest

from cluster.hosts import HEAD, wait_for
from cluster.relay import Trap
from twostream import open_store
from twostream.store.layers import FRAMES

pytestmark = pytest.mark.cluster

RECIPE = "s3://twostream/recipe.yaml"
VIDEOS, EPOCHS, TRIALS = 48, 4, 4
STREAMS = ("rgb", "flow")
EXTRACTION_WORKER, TRAINING_WORKER = r"ray::.*Map", r"ray::RayTrainWorker"


def submit(lab, job, name, *overrides, store=None):
    """Each name has a store, an output and an MLflow experiment of its own."""
    store = store or lab.bucket / name / "store"
    places = f"store={store}", f"output={lab.bucket}/{name}/output", f"tracking.experiment={name}"
    return lab.hosts.submit(job, RECIPE, *places, *overrides)


def stored(lab, name):
    """Every row of every video, and how many times each layer holds each video."""
    store = open_store(lab.bucket / name / "store")
    rows, copies = {}, Counter()
    for layer in (FRAMES, store.flow_layer()):
        copies.update(len(places) for places in store.index(layer).videos.values())
        for video in store.ids:
            indices = range(store.num_frames(video) - (layer != FRAMES))
            rows[layer.name, video] = list(map(bytes, store.blobs(layer, video, indices)))
    return rows, copies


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
        )
        for run in runs(lab, name)
        for metric in ("train/loss", "val/log_loss")
        if run.data.tags["stage"] == "train"
    }


def set_traps(lab, *traps):
    lab.s3.traps += traps
    return traps


def assert_sprung(traps):
    assert [trap.pattern for trap in traps if not trap.sprung.is_set()] == []


@pytest.fixture(scope="module")
def calm(_lab):
    """The whole pipeline, undisturbed."""
    lab = _lab
    lab.hosts.wait_until_whole()
    lab.s3.requests.clear()

    def until_both_hosts_work(_):  # or the first to start would finish so little work alone
        wait_for(lambda: len(lab.s3.senders(r"PUT \S+/frames/shards/")) == 2, seconds=120)

    set_traps(lab, Trap(r"PUT \S+/frames/shards/", until_both_hosts_work, then_forward=True))
    return submit(lab, "run", "calm").result() | {"requests": list(lab.s3.requests)}


def test_the_whole_pipeline_runs_from_s3_to_s3_on_both_hosts(calm, lab):
    lab.s3.requests += calm["requests"]
    both = {HEAD, lab.hosts.worker}
    # The worker's one core is the GPU pool's, so its shards came through that pool.
    assert lab.s3.senders(r"PUT \S+/flow-\S+/shards/") == both
    assert lab.s3.senders(r"GET \S+/initial/rgb-") == both

    assert calm["videos"] == 12
    assert calm["model"].startswith("s3://") and calm["report"].startswith("s3://")
    assert stored(lab, "calm")[1] == {1: 2 * VIDEOS}

    logged = runs(lab, "calm")
    assert {run.info.status for run in logged} == {"FINISHED"}
    stages = Counter(run.data.tags["stage"] for run in logged)
    assert stages >= Counter(run=1, extract=1, train=2, sweep=1, trial=TRIALS, evaluate=1)
    assert lab.mlflow.get_run(calm["run_id"]).data.metrics["test/fused/top1"] == pytest.approx(
        calm["top1"]["fused"]
    )
    artifacts = {entry.path.rpartition("/")[2] for entry in (lab.bucket / "mlflow").walk()}
    assert {"recipe.yaml", "report.html", "model.safetensors"} <= artifacts


def test_extraction_survives_dead_workers_an_outage_a_dead_driver_and_a_lost_node(calm, lab):
    hosts = lab.hosts

    def outage(_):
        lab.s3.is_down = True
        time.sleep(20)
        lab.s3.is_down = False

    def kill_worker(address):
        hosts.kill(address, EXTRACTION_WORKER)

    traps = set_traps(
        lab,
        Trap(r"GET \S+\.mp4", kill_worker, skip=3),  # past the check of each node
        Trap(r"PUT \S+/shards/", kill_worker, midway=True),
        Trap(r"PUT \S+/commits/", outage, skip=1),
        Trap(r"PUT \S+/commits/", lambda _: hosts.kill_driver(), skip=2),
    )
    submit(lab, "extract", "rough").failure()
    assert_sprung(traps)
    assert 0 < len(open_store(lab.bucket / "rough/store").ids) < VIDEOS

    gpu_shard = rf"{hosts.worker} PUT \S+/shards/"
    traps = set_traps(
        lab,
        Trap(
            rf"{HEAD} PUT \S+/shards/|{gpu_shard}",
            lambda _: (wait_for(lambda: lab.s3.senders(gpu_shard)), hosts.lose(hosts.worker)),
        ),
    )
    lab.s3.requests.clear()
    result = submit(lab, "extract", "rough").result()
    assert_sprung(traps)
    assert result["reused"] > 0 and result["failed"] == []
    assert stored(lab, "rough") == stored(lab, "calm")


def test_training_is_unchanged_by_dead_workers_a_lost_node_and_outages(calm, lab):
    hosts, checkpoint = lab.hosts, r"PUT \S+/{}-\w+/checkpoint.pt".format

    def replace_the_worker(_):
        hosts.lose(hosts.worker)
        hosts.add_worker_if_lost()

    traps = set_traps(
        lab,
        Trap(checkpoint("rgb"), lambda at: hosts.kill(at, TRAINING_WORKER), skip=1, midway=True),
        Trap(checkpoint("rgb"), lambda _: hosts.kill_driver(), skip=4),
    )
    submit(lab, "train", "rough").failure()
    assert_sprung(traps)
    assert set(training_files(lab, "rough", "checkpoint.pt")) == {"rgb"}

    def outages(_):
        lab.tracking.is_down = lab.s3.is_down = True
        a_minute.start()
        time.sleep(20)
        lab.s3.is_down = False

    a_minute = threading.Timer(60, lambda: None)
    lab.s3.requests.clear()
    traps = set_traps(
        lab,
        Trap(checkpoint("rgb"), outages),
        Trap(checkpoint("flow"), replace_the_worker, skip=4),
    )
    job = submit(lab, "train", "rough")
    # MLflow comes back only once training is over, so training cannot have waited for it.
    trained = r"PUT \S+/flow-\w+/weights"
    wait_for(lambda: lab.s3.senders(trained) or job.process.poll() is not None)
    a_minute.join()
    lab.tracking.is_down = False
    job.result()
    assert_sprung(traps)

    resumed = sum("PUT" in line and "checkpoint.pt" in line for line in lab.s3.requests)
    assert resumed < 2 * EPOCHS * 3, "it started again from the first step"
    assert weights(lab, "rough") == weights(lab, "calm")
    assert curves(lab, "rough") == curves(lab, "calm")
    assert [len(curve) for curve in curves(lab, "rough").values()] == [EPOCHS] * 4


def test_a_killed_sweep_repeats_no_trial_and_duplicates_no_run(calm, lab):
    def trials():
        sweeps = lab.bucket / "rough/output/sweeps"
        files = (entry.path for entry in sweeps.walk() if "/trial-" in entry.path)
        return {path: (sweeps / path).read_json() for path in files if path.endswith(".json")}

    traps = set_traps(lab, Trap(r"PUT \S+/trial-\d+.json", lambda _: lab.hosts.kill_driver(), 2))
    submit(lab, "sweep", "rough").failure()
    assert_sprung(traps)
    before = trials()
    assert len(before) == 2

    lab.s3.requests.clear()
    result = submit(lab, "evaluate", "rough").result()
    fitted = [line for line in lab.s3.requests if "PUT" in line and "/trial-" in line]
    assert len(fitted) == 2 * (TRIALS - 2)  # weights and an outcome each
    assert before.items() <= trials().items()
    assert result["top1"] == calm["top1"]
    names = Counter(run.info.run_name for run in runs(lab, "rough"))
    assert names == Counter(run.info.run_name for run in runs(lab, "calm"))
    assert {run.info.status for run in runs(lab, "rough")} == {"FINISHED"}


def test_elastic_training_goes_on_without_a_lost_node(calm, lab):
    traps = set_traps(
        lab, Trap(r"PUT \S+/checkpoint.pt", lambda _: lab.hosts.lose(lab.hosts.worker), skip=4)
    )
    overrides = "train.workers=[1,2]", "model.flow=null"
    submit(lab, "train", "elastic", *overrides, store=lab.bucket / "calm/store").result()
    assert_sprung(traps)
    assert len(lab.s3.senders(r"GET \S+/shards/")) == 2
    assert [step for step, _ in curves(lab, "elastic")["train rgb", "train/loss"]] == [1, 2, 3, 4]


def test_two_extractions_at_once_leave_the_store_correct(calm, lab):
    def until_both_have_planned(_):
        wait_for(lambda: all("to compute" in job.log.read_text() for job in jobs))

    traps = set_traps(lab, Trap(r"PUT \S+/shards/", until_both_have_planned, then_forward=True))
    jobs = [submit(lab, "extract", "raced", "flow.device=cpu", f"name={name}") for name in "ab"]
    assert [job.result()["videos"] for job in jobs] == [VIDEOS, VIDEOS]
    assert_sprung(traps)
    assert stored(lab, "raced")[0] == stored(lab, "calm")[0]


def test_a_damaged_shard_fails_the_job_and_the_next_extraction_mends_it(calm, lab):
    shards = lab.bucket / "mended/store/frames/shards"
    for entry in (lab.bucket / "calm/store").walk():  # in order of name, shards after commits
        content = (lab.bucket / "calm/store" / entry.path).read_bytes()
        (lab.bucket / "mended/store" / entry.path).write_bytes(content)

    def damage(_):
        for entry in shards.walk():
            (shards / entry.path).write_bytes(bytes(entry.size))

    set_traps(lab, Trap(r"GET \S+/initial/rgb-", damage, then_forward=True))
    log = submit(lab, "train", "mended", "train.workers=1", "train.max_restarts=0").failure()
    assert f"twostream: The shard {shards}/" in log and "`twostream extract` mends it" in log
    assert "Traceback" not in log
    ended = {run.data.tags["stage"]: run.info.status for run in runs(lab, "mended")}
    assert ended["run"] == "FAILED" and "RUNNING" not in ended.values()

    assert submit(lab, "extract", "mended").result()["computed"] == VIDEOS
    assert stored(lab, "mended") == stored(lab, "calm")


def test_a_full_disk_is_named(lab):
    log = submit(lab, "extract", "full", "model.flow=null", store=lab.small_disk).failure()
    assert f"twostream: The disk that holds {lab.small_disk}/" in log and "Traceback" not in log


def test_a_job_that_cannot_work_says_why_at_its_start(lab):
    unshared = submit(lab, "run", "refused", store=lab.hosts.disk / "store")
    too_many = submit(lab, "doctor", "refused", "train.workers=3")
    no_mlflow = submit(lab, "doctor", "refused", "tracking.uri=http://127.0.0.1:9")
    assert f"On the node {lab.hosts.worker}: `store` is not the place" in unshared.failure()
    assert "has 2 cores and 1 GPUs, too few for train.workers=3" in too_many.failure()
    assert "MLflow does not answer at http://127.0.0.1:9" in no_mlflow.failure()
    assert lab.s3.senders(r"/shards/") == set()


def test_no_secret_is_in_any_log_run_checkpoint_or_recipe(calm, lab):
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
