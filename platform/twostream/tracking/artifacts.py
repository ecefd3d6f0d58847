"""Files of a run, in MLflow's artifact store. A store on this machine shares weights by links."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from twostream.storage import Location
from twostream.storage.location import link_or_copy
from twostream.tracking.settings import timeout_for_transfer

if TYPE_CHECKING:
    from mlflow import MlflowClient


def local_folder(artifact_uri: str) -> Path | None:
    from mlflow.utils.file_utils import local_file_uri_to_path
    from mlflow.utils.uri import is_local_uri

    is_local = is_local_uri(artifact_uri, is_tracking_or_registry_uri=False)
    return Path(local_file_uri_to_path(artifact_uri)) if is_local else None


@contextmanager
def staging(client: "MlflowClient", run_id: str) -> Iterator["Staging"]:
    """A scratch folder, whose files become the run's artifacts when the context ends."""
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as copies:
        yield Staging(Path(scratch), copies)
        _upload(client, Path(scratch), client.get_run(run_id).info.artifact_uri)


class Staging:
    def __init__(self, path: Path, copies: ExitStack) -> None:
        self.path, self._copies = path, copies

    def add(self, folder: Location, inside: str = "") -> None:
        """The files are added as symbolic links, so that none is copied on the way."""
        for entry in folder.walk():
            link = self.path / inside / entry.path
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(self._copies.enter_context((folder / entry.path).local_copy()))


def download(client: "MlflowClient", artifact_uri: str, inside: str, target: str) -> Path:
    with _repository(client, artifact_uri) as repository:
        if not (files := repository.list_artifacts(inside)):
            raise FileNotFoundError(f"{artifact_uri} has no {inside}.")
        with timeout_for_transfer(sum(file.file_size or 0 for file in files)):
            return Path(repository.download_artifacts(inside, target))


def _upload(client: "MlflowClient", source: Path, artifact_uri: str) -> None:
    # MLflow's `log_artifacts` would copy weights, and remember the run's folder after a move.
    files = [file for file in source.rglob("*") if file.is_file()]
    if folder := local_folder(artifact_uri):
        for file in files:
            target = folder / file.relative_to(source)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            # Only weights are linked, because people edit other files in place.
            put = link_or_copy if file.suffix == ".safetensors" else shutil.copyfile
            put(file.resolve(), target)
    else:
        largest = max((file.stat().st_size for file in files), default=0)
        with _repository(client, artifact_uri) as repository, timeout_for_transfer(largest):
            repository.log_artifacts(str(source))


@contextmanager
def _repository(client: "MlflowClient", artifact_uri: str) -> Iterator[Any]:
    """The client's own repositories keep their threads for as long as the process lives."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
    from mlflow.utils.uri import add_databricks_profile_info_to_artifact_uri

    uri = add_databricks_profile_info_to_artifact_uri(artifact_uri, client.tracking_uri)
    repository = get_artifact_repository(uri, client.tracking_uri)
    with repository.thread_pool, getattr(repository, "chunk_thread_pool", ExitStack()):
        yield repository
