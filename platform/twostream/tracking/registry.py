"""Saved models as MLflow models: logged, registered, and found again by `models:/`."""

import os
import re
import tempfile
import warnings
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

import twostream
from twostream.config import fingerprint
from twostream.errors import InputError
from twostream.storage import Location, locate
from twostream.tracking.client import open_client
from twostream.tracking.config import TrackingConfig, redact
from twostream.tracking.runs import Run, downloaded

if TYPE_CHECKING:
    from mlflow import MlflowClient

_ARTIFACT = "model"
_FOLDER_INSIDE = "data/twostream"
# What prediction imports. Ray is not among them.
_SERVING_NEEDS = (
    *("av", "mlflow", "numba", "numpy", "opencv-python-headless", "pandas", "platformdirs"),
    *("psutil", "pyarrow", "pydantic", "safetensors", "timm", "torch", "torchvision"),
)


def log_model(run: Run, model: Location, register_as: str | None = None) -> None:
    def upload(client: "MlflowClient", run_id: str) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            _package(model, Path(scratch, _ARTIFACT))
            client.log_artifacts(run_id, scratch)

    def register(client: "MlflowClient", run_id: str) -> None:
        name = re.sub(r"[^\w.-]", "-", register_as or "")
        if not client.search_registered_models(f"name = '{name}'"):
            client.create_registered_model(name)
        if not client.search_model_versions(f"name = '{name}' and run_id = '{run_id}'"):
            source = f"{client.get_run(run_id).info.artifact_uri}/{_ARTIFACT}"
            client.create_model_version(name, source, run_id)

    run.send(upload)
    if register_as:
        run.send(register)


def _package(model: Location, target: Path) -> None:
    """A pyfunc model that is loaded by code, so nothing in it is pickled."""
    import mlflow.pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    warnings.filterwarnings("ignore", ".*An input example was not provided")
    with downloaded(model, Path(_FOLDER_INSIDE).name) as weights:
        mlflow.pyfunc.save_model(
            str(target),
            loader_module="twostream.tracking.served",
            data_path=str(weights),
            code_paths=[str(Path(twostream.__file__).parent)],
            signature=ModelSignature(Schema([ColSpec("binary", "video")])),
            pip_requirements=[
                f"{name}=={metadata.version(name).partition('+')[0]}" for name in _SERVING_NEEDS
            ],
        )


def locate_model(uri: str | os.PathLike[str] | Location, config: TrackingConfig) -> Location:
    """The folder of a saved model. One in the registry is downloaded, once."""
    if not (isinstance(uri, str) and uri.startswith("models:/")):
        return locate(uri)
    client = open_client(config)
    from mlflow.exceptions import MlflowException

    name, separator, which = re.split(r"([/@]|$)", uri.removeprefix("models:/"), maxsplit=1)
    try:
        if separator == "@":
            version = client.get_model_version_by_alias(name, which)
        elif which in ("", "latest"):
            version = max(
                client.get_registered_model(name).latest_versions, key=lambda v: int(v.version)
            )
        else:
            version = client.get_model_version(name, which)
        folder = user_cache_path("twostream") / "models" / fingerprint(version.run_id)
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                inside = f"{_ARTIFACT}/{_FOLDER_INSIDE}"
                Path(client.download_artifacts(str(version.run_id), inside, scratch)).rename(folder)
    except MlflowException as error:
        where = redact(config.resolved_uri)
        raise InputError(f"Could not get {uri} from {where}: {redact(error.message)}") from None
    return locate(folder)
