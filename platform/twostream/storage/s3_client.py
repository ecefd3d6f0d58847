"""Requests to S3 that outlast an outage, and fail with a sentence that names the fix."""

import logging
import os
import random
import re
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import boto3
from boto3.exceptions import Boto3Error
from botocore import exceptions as aws
from botocore.config import Config

log = logging.getLogger(__name__)

T = TypeVar("T")

OUTAGE_SECONDS = 120
FIRST_CONTACT_SECONDS = 3  # a server that has never answered is more likely a wrong address
_LONGEST_PAUSE_SECONDS = 4
_BROKEN_TRANSFERS = (
    *(aws.ConnectionError, aws.HTTPClientError),
    *(aws.IncompleteReadError, aws.FlexibleChecksumError),
)

has_answered = threading.Event()


def request(uri: str, operation: Callable[[Any], T]) -> T:
    """`operation(client)`, repeated from its start for as long as a failure may pass."""
    began, pause = time.monotonic(), 0.1
    while True:
        try:
            result = operation(_client(os.getpid()))
        except (Boto3Error, aws.BotoCoreError, aws.ClientError) as raised:
            error = _unwrapped(raised)
        else:
            has_answered.set()
            return result
        if not _may_pass(error):
            if isinstance(error, aws.ClientError):
                has_answered.set()
            raise _explained(uri, error)
        patience = OUTAGE_SECONDS if has_answered.is_set() else FIRST_CONTACT_SECONDS
        if time.monotonic() - began > patience:
            raise ConnectionError(
                f"S3 does not answer for {uri}; start the server, or correct "
                f"AWS_ENDPOINT_URL ({_without_password(error)})."
            )
        if pause < _LONGEST_PAUSE_SECONDS <= 2 * pause:
            log.warning("S3 is not answering; trying again for up to %d seconds.", patience)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        time.sleep(random.uniform(0, pause))


@cache
def _client(process_id: int) -> Any:
    """One client a process, because connections must not be shared across a fork."""
    # boto's own retries count attempts rather than seconds, and leave out the reading of a body.
    config = Config(
        retries={"mode": "standard", "total_max_attempts": 1},
        connect_timeout=5,
        read_timeout=20,
        max_pool_connections=32,
    )
    try:
        return boto3.Session().client("s3", config=config)
    except ValueError:
        raise OSError("AWS_ENDPOINT_URL must be a URL such as http://host:8333.") from None


def _unwrapped(error: BaseException) -> BaseException:
    """Uploads and downloads of files wrap the error of the request that failed."""
    if isinstance(error, Boto3Error):
        return getattr(error, "last_exception", None) or error.__context__ or error
    return error


def _answer(error: BaseException) -> tuple[int | None, str | None]:
    if not isinstance(error, aws.ClientError):
        return None, None
    return error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"].get("Code")


def _may_pass(error: BaseException) -> bool:
    status, code = _answer(error)
    if status is None:
        return isinstance(error, _BROKEN_TRANSFERS)
    return status in (408, 429, 500, 502, 503, 504) or code == "RequestTimeout"


def _explained(uri: str, error: BaseException) -> OSError:
    status, code = _answer(error)
    if isinstance(error, aws.NoCredentialsError | aws.PartialCredentialsError):
        return PermissionError(
            f"There are no credentials for {uri}; give this machine a role, a profile, or "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    if status == 403:
        return PermissionError(
            f"S3 refused access to {uri} ({code}); correct the AWS credentials, or let them "
            "list, read, write and delete there."
        )
    if code == "NoSuchBucket":
        return FileNotFoundError(f"The bucket of {uri} does not exist; create it.")
    if status == 404:
        return FileNotFoundError(f"{uri} does not exist.")
    return OSError(f"{uri}: {_without_password(error)}")


def _without_password(error: BaseException) -> str:
    return re.sub(r"(?<=://)[^\s/]*@", "", " ".join(str(error).split()))
