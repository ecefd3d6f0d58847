"""Saved models as MLflow models: logged, registered, and found again by their URIs."""

import os
import platform
import re
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import yaml
from platformdirs import user_cache_path

import twostream
from twostream.config import fingerprint
from twostream.errors import InputError
from twostream.redaction import redact
from twostream.storage import Location, locate
from twostream.tracking.artifacts import download, local_folder, staging
from twostream.tracking.client import existing_mlflow
from twostream.tracking.config import TrackingConfig
from twostream.tracking.runs import Run

if TYPE_CHECKING:
    from mlflow import MlflowClient

_ARTIFACT = "model"
_DATA = "data/twostream"
_FOLDER_TAG = "twostream.model"
_INSIDE = rf"(/(?P<model>{_ARTIFACT}(-\d+)?)(/.*)?)?/?"
# The UI offers such a path for copying, on a run's artifacts, their model, or a file in that.
_ARTIFACT_PATH = re.compile(rf"(?P<artifacts>.*/(?P<run>[0-9a-f]{{32}})/artifacts){_INSIDE}")
_RUN_URI = re.compile(rf"runs:/(?P<run>\w+){_INSIDE}")
# What prediction imports. Ray is not among them.
_SERVING_NEEDS = (
    *("av", "mlflow", "numba", "numpy", "opencv-python-headless", "pandas", "platformdirs"),
    *("psutil", "pyarrow", "pydantic", "safetensors", "scipy", "timm", "torch", "torchvision"),
)


def log_model(run: Run, model: Location, register_as: str | None = None) -> None:
    """A run's second registered model goes beside its first, which a version still points at."""

    def call(client: "MlflowClient", run_id: str) -> None:
        versions = versions_of(client, run_id) if register_as else []
        if any(each.tags.get(_FOLDER_TAG) == model.name for each in versions):
            return
        artifact = f"{_ARTIFACT}-{int(versions[-1].version) + 1}" if versions else _ARTIFACT
        with staging(client, run_id) as staged:
            _write_pyfunc(model, staged.path / artifact)
            staged.add(model, f"{artifact}/{_DATA}")
        if register_as:
            name = re.sub(r"[^\w.-]", "-", register_as)
            if not client.search_registered_models(f"name = '{name}'"):
                client.create_registered_model(name)
            source = f"{client.get_run(run_id).info.artifact_uri}/{artifact}"
            tags = {"recipe": register_as, _FOLDER_TAG: model.name}
            client.create_model_version(name, source, run_id, tags)

    run.send(call)


def versions_of(client: "MlflowClient", run_id: str) -> list[Any]:
    """The model versions that were registered from a run, oldest first."""
    versions = client.search_model_versions(f"run_id = '{run_id}'")
    return sorted(versions, key=lambda each: each.creation_timestamp)


def model_uri(version: Any) -> str:
    return f"models:/{version.name}/{version.version}"


def _write_pyfunc(model: Location, target: Path) -> None:
    """All of a pyfunc model but the saved model itself. Code loads it, so nothing is pickled.

    MLflow's `save_model` would copy the weights, and read the file list of every installed package.
    """
    from mlflow import pyfunc
    from mlflow.models import Model, ModelSignature
    from mlflow.types import ColSpec, Schema

    code, ignored = Path(twostream.__file__).resolve().parent, shutil.ignore_patterns("__pycache__")
    shutil.copytree(code, target / "code/twostream", ignore=ignored, copy_function=os.symlink)

    requirements, python = list(map(_pinned, _SERVING_NEEDS)), platform.python_version()
    if b"transformers:" in (model / "model.json").read_bytes():
        requirements.append(_pinned("transformers"))
    conda = {
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": requirements}],
    }
    virtualenv = {"python": python, "dependencies": ["-r requirements.txt"]}
    (target / "requirements.txt").write_text("\n".join(requirements))
    (target / "conda.yaml").write_text(yaml.safe_dump(conda))
    (target / "python_env.yaml").write_text(yaml.safe_dump(virtualenv))

    description = Model(
        signature=ModelSignature(Schema([ColSpec("binary", "video")])),
        model_size_bytes=sum(entry.size for entry in model.walk()),
    )
    pyfunc.add_to_model(
        description,
        loader_module="twostream.tracking.served",
        data=_DATA,
        code="code",
        conda_env="conda.yaml",
        python_env="python_env.yaml",
    )
    description.save(str(target / "MLmodel"))


@cache
def _pinned(package: str) -> str:
    return f"{package}=={metadata.version(package).partition('+')[0]}"


def locate_model(uri: str | os.PathLike[str] | Location, config: TrackingConfig) -> Location:
    """The folder of a saved model, given as a folder, `models:/`, `runs:/` or an artifact path.

    One that MLflow holds on another machine is downloaded, once.
    """
    text = str(uri)
    path = _ARTIFACT_PATH.fullmatch(text)
    if not text.startswith(("models:/", "runs:/", "mlflow-artifacts:/")):
        return locate(f"{_unescaped(path['artifacts'])}/{_saved_model(path)}" if path else uri)
    run = path or _RUN_URI.fullmatch(text)
    if not (run or text.startswith("models:/")):
        raise InputError(f"{redact(text)} is not a model; a run's model is runs:/RUN_ID/model.")
    with existing_mlflow(config) as client:
        from mlflow.exceptions import MlflowException

        try:
            if run:
                return locate(_model_of(client, run["run"], _saved_model(run)))
            version = _registered_version(client, text)
            source = _ARTIFACT_PATH.fullmatch(version.source)
            return locate(_model_of(client, version.run_id, _saved_model(source)))
        except (MlflowException, OSError) as error:
            problem = f"Could not get {uri} from {config.resolved_uri}: {error}"
            raise InputError(redact(problem)) from None


def _saved_model(path: re.Match[str] | None) -> str:
    """Where it lies among a run's artifacts."""
    return f"{(path and path['model']) or _ARTIFACT}/{_DATA}"


def _unescaped(path: str) -> str:
    """MLflow shows a local path as a URI, but a shell's completion gives it literally."""
    is_literal = path.startswith("s3://") or Path(path).exists()
    return path if is_literal else unquote(path.removeprefix("file://"))


def _registered_version(client: "MlflowClient", uri: str) -> Any:
    name, separator, which = re.split(r"([/@]|$)", uri.removeprefix("models:/"), maxsplit=1)
    if separator == "@":
        version = client.get_model_version_by_alias(name, which)
    elif which in ("", "latest"):
        if not (versions := client.get_registered_model(name).latest_versions):
            raise FileNotFoundError(f"{name} has no versions.")
        version = max(versions, key=lambda each: int(each.version))
    else:
        version = client.get_model_version(name, which)
    return version


def _model_of(client: "MlflowClient", run_id: str, inside: str) -> Path:
    artifacts = client.get_run(run_id).info.artifact_uri
    folder = user_cache_path("twostream") / "models" / fingerprint(run_id, inside)
    if local := local_folder(artifacts):
        folder = local / inside
    elif not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            downloaded = download(client, artifacts, inside, scratch)
            with suppress(OSError):  # Another process may have just finished the same download.
                downloaded.rename(folder)
    if not (folder / "model.json").is_file():
        raise FileNotFoundError(f"the run has no model in {artifacts}.")
    return folder
