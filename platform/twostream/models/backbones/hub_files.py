"""A model's files, in a local folder or on the Hugging Face Hub."""

from pathlib import Path

from twostream.errors import InputError

_TIMEOUT_SECONDS = 10


class ModelFiles:
    def __init__(self, name: str, revision: str | None = None) -> None:
        self.name, self.revision = name, revision
        self.folder = folder if (folder := Path(name).expanduser()).is_dir() and name else None

    def first_of(self, *names: str) -> Path | None:
        """The first of these files that the model has. A cached one needs no network."""
        if self.folder:
            return next((self.folder / n for n in names if (self.folder / n).is_file()), None)
        import httpx2
        import huggingface_hub as hub
        from huggingface_hub import errors

        try:
            cached = {
                n: hub.try_to_load_from_cache(self.name, n, revision=self.revision) for n in names
            }
            if found := [path for path in cached.values() if isinstance(path, str)]:
                return Path(found[0])
            # The cache also remembers which files the model does not have.
            for name in [n for n in names if cached[n] is None]:
                try:
                    # A download retries for a long time, so one plain request goes first.
                    url = hub.hf_hub_url(self.name, name, revision=self.revision)
                    hub.get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS)
                    return Path(hub.hf_hub_download(self.name, name, revision=self.revision))
                except errors.RemoteEntryNotFoundError:
                    continue
        except errors.HFValidationError:
            raise InputError("there is no such folder, and it is not a model's name.") from None
        except errors.HfHubHTTPError as error:
            status = error.response.status_code
            if status not in (401, 403, 404):
                raise InputError(f"the Hugging Face Hub answered with status {status}.") from None
            raise InputError(
                "there is no such folder, and the Hugging Face Hub has no such model that you "
                "may read. A private or gated one needs HF_TOKEN."
            ) from None
        except (httpx2.TransportError, OSError) as error:
            raise InputError(
                "it is not in the local cache, and the Hugging Face Hub cannot be reached "
                f"({type(error).__name__}). Copy the model to a folder, and name that."
            ) from None
        return None
