"""Tells an outage of MLflow, which is worth waiting out, from a failure that will last."""

import re
import sqlite3
from enum import Enum, auto

from twostream.errors import InputError, JobError
from twostream.redaction import redact
from twostream.retrying import causes

# A server passes on only the text of its database's error, under the status of an outage.
_DISK_FULL = re.compile(r"No space left|disk is full|Disk quota exceeded|DiskFull")
_DENIED = re.compile(r"AccessDenied|Permission denied|readonly database|Read-only file system")


class Failure(Enum):
    OUTAGE = auto()
    SERVER_ERROR = auto()  # The server is up, and does not say why it failed.
    REFUSAL = auto()


def classify(error: Exception) -> Failure:
    import requests
    from botocore.exceptions import BotoCoreError, ClientError

    from twostream.storage.s3_client import is_transient

    if isinstance(error, InputError | JobError) or _lasting_cause(error):
        return Failure.REFUSAL
    unreachable = (
        *(ConnectionError, TimeoutError, requests.ConnectionError, requests.Timeout),
        *(requests.exceptions.ChunkedEncodingError, requests.exceptions.RetryError),
    )
    chain = list(causes(error))
    for cause in chain:
        if isinstance(cause, BotoCoreError | ClientError):  # MLflow may upload to S3 itself.
            return Failure.OUTAGE if is_transient(cause) else Failure.REFUSAL
        if isinstance(cause, sqlite3.Error):
            return Failure.OUTAGE if "locked" in str(cause) else Failure.REFUSAL
    if "too many 500 error responses" in str(error):  # This is how urllib3 reports the status.
        return Failure.SERVER_ERROR
    if any(isinstance(cause, unreachable) for cause in chain):
        return Failure.OUTAGE
    if hasattr(error, "get_http_status_code"):
        status = error.get_http_status_code()
    else:
        status = getattr(getattr(error, "response", None), "status_code", 0)
    if status == 500:
        return Failure.SERVER_ERROR
    return Failure.OUTAGE if status in (408, 429) or status > 500 else Failure.REFUSAL


def explain(error: Exception) -> Exception:
    """The error to show once logging has been given up."""
    if isinstance(error, InputError | JobError):
        return error
    failure, detail = classify(error), redact(str(error)).partition("\n")[0][:300]
    if failure is Failure.OUTAGE:
        problem = "MLflow stopped answering"
    elif failure is Failure.SERVER_ERROR:
        problem = (
            "MLflow answers but fails to store the run, as it does if its disk is full or its "
            f"artifact store denies access; its own log has the cause ({detail})"
        )
    else:
        problem = f"{_lasting_cause(error) or 'Logging to MLflow failed'} ({detail})"
    return JobError(f"{problem}. The work is saved; once that is mended, the same command logs it.")


def _lasting_cause(error: Exception) -> str | None:
    text = " ".join(map(str, causes(error)))
    if _DISK_FULL.search(text):
        return "A disk is full, so logging to MLflow failed"
    if _DENIED.search(text):
        return "MLflow's database or artifact store denies access"
    return None
