"""The pipeline's commands as functions. Each returns the dict that its `--json` prints.

A recipe is a shipped name or a YAML file, and overrides are values by dotted key. A call leaves the
caller's environment, logging and Ray as they were, and skips the work that is already done.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from twostream import progress
from twostream.cluster import session
from twostream.cluster.devices import describe_gpus
from twostream.errors import JobError
from twostream.job.job import Job, StepKind
from twostream.recipes.loading import load_recipe
from twostream.recipes.recipe import Recipe
from twostream.stages.evaluate import evaluate as evaluate_stage
from twostream.stages.extract import extract as extract_stage
from twostream.stages.saving import final_model, unfitted
from twostream.stages.study import study as study_stage
from twostream.stages.sweep import sweep as sweep_stage
from twostream.stages.train import train as train_stage
from twostream.tracking.config import TrackingConfig
from twostream.tracking.listing import list_runs
from twostream.tracking.registry import log_model
from twostream.tracking.runs import Run

RecipeName = str | os.PathLike[str] | Recipe
Overrides = Mapping[str, Any] | None
Result = dict[str, Any]

_SWEEP_REPORT = StepKind("report", "sweeps/reports", "report.html", version=3)


def extract(recipe: RecipeName, overrides: Overrides = None) -> Result:
    """Decode the videos and compute their flow, into the store."""
    with _job(recipe, overrides, "extract", trains=False, needs_labels=False) as job:
        progress.reach("extract")
        return extract_stage(job).summary()


def train(recipe: RecipeName, overrides: Overrides = None) -> Result:
    """Extract, and train both streams. The model averages them, unless it is trained end to end."""
    with _job(recipe, overrides, "train") as job:
        model = final_model(job, train_stage(job), unfitted(job))
        with job.run.child("model", "model", model.identity) as model_run:
            log_model(model_run, model.folder)
    return {"model": str(model.folder)} | _tracking(job.run)


def sweep(recipe: RecipeName, overrides: Overrides = None) -> Result:
    """Extract, train, and search fusions and stream weights on held-out training videos."""
    with _job(recipe, overrides, "sweep") as job:
        swept = sweep_stage(job)
        search = swept.search and swept.search.folder.name
        depends_on = {"title": job.recipe.name, "model": swept.model.identity, "sweep": search}
        with job.step(_SWEEP_REPORT, depends_on) as step:
            if not step.is_done:
                from twostream.stages.reports import sweep_report

                sweep_report(job, step.folder, swept)
            step.run.log_folder(step.folder)
    return swept.summary() | {"report": str(step.folder / "report.html")} | _tracking(job.run)


def evaluate(recipe: RecipeName, overrides: Overrides = None) -> Result:
    """Extract, train, sweep, score the test videos and write the report."""
    with _job(recipe, overrides, "evaluate") as job:
        result = evaluate_stage(job)
    return result.as_dict() | {"why_chosen": job.why_chosen} | _tracking(job.run)


run = evaluate


def study(recipe: RecipeName, overrides: Overrides = None) -> Result:
    """Compare a recipe's variants over seeds and splits."""
    with _session():
        result, study_run = study_stage(_load(recipe, overrides))
    return result | _tracking(study_run)


def audit(recipe: RecipeName, overrides: Overrides = None) -> Result:
    """Rank the labels that are probably wrong, and list near-duplicates across the split."""
    from twostream.stages import audit as stage

    frozen, notes = stage.with_frozen_streams(_load(recipe, overrides))
    with _job(frozen, None, tracked=False, trains=False) as job:
        return stage.audit(job, notes).summary()


def compare(models: Sequence[str | os.PathLike[str]], overrides: Overrides = None) -> Result:
    """Score models on the test videos that none of them was trained on.

    The dataset is their own, unless the overrides name another with `data.videos`.
    """
    from twostream.stages.compare import compare as compare_stage

    with _session():
        return compare_stage([os.fspath(model) for model in models], _plain(overrides))


def doctor(recipe: RecipeName, overrides: Overrides = None) -> Result:
    """Check storage, MLflow and the nodes, as a job on a cluster does at its start."""
    with _job(recipe, overrides, tracked=False) as job:
        tracker, catalog = job.run.tracker, job.dataset.catalog
        _ = tracker.connection
        job.connect()
        if silent := job.check_nodes():
            raise JobError(f"The node {silent[0]} cannot start a worker; see its raylet's log.")
        return {
            "videos": f"{len(catalog.files):,} under {catalog.root}",
            "store": str(job.dataset.store),
            "output": str(job.output),
            "mlflow": tracker.server,
            "nodes": f"{len(session.node_resources())}, with {session.total('CPU'):g} cores "
            f"and {session.total('GPU'):g} GPUs",
        } | describe_gpus(job.recipe.flow if job.dataset.flow_layers else None)


def runs(tracking_uri: str | None = None) -> list[Result]:
    """The jobs that MLflow knows of, newest first, with their scores and models."""
    return list_runs(TrackingConfig(uri=tracking_uri))


@contextmanager
def _session(stages: Sequence[str] = ()) -> Iterator[None]:
    with progress.plan(stages), session.session():  # It puts the environment back afterwards.
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        yield


@contextmanager
def _job(
    recipe: RecipeName, overrides: Overrides, command: str = "", **options: Any
) -> Iterator[Job]:
    loaded = _load(recipe, overrides)
    with _session(_stages(loaded, command)), Job(loaded, **options) as job:
        yield job


def _stages(recipe: Recipe, command: str) -> list[str]:
    """The first reads the dataset and loads the backbones."""
    if command == "evaluate" and recipe.evaluate.model:
        return ["extract", "evaluate"]
    refit = ["refit"] * recipe.train.refit
    # The trials of an end-to-end sweep do all of the training.
    swept = [*["train"] * (recipe.sweep.mode == "cached"), "sweep", *refit]
    later = {
        "extract": [],
        "train": ["train", *refit],
        "sweep": [*swept, "report"],
        "evaluate": [*swept, "evaluate"],
    }
    return ["prepare", "extract", *later[command]] if command in later else []


def _plain(overrides: Overrides) -> dict[str, Any]:
    return {
        k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in (overrides or {}).items()
    }


def _load(recipe: RecipeName, overrides: Overrides) -> Recipe:
    values = _plain(overrides)
    if isinstance(recipe, Recipe):
        return recipe.override(values) if values else recipe
    return load_recipe(os.fspath(recipe), values)


def _tracking(job_run: Run) -> Result:
    """The run's id, the tracking URI without its password, and the run's page in the MLflow UI."""
    return {"run_id": job_run.id, "tracking_uri": job_run.tracker.server, "run_page": job_run.page}
