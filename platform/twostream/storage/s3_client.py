"""Requests to S3 that outlast an outage, and fail with a sentence that names the fix."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import boto3
from botocore import exceptions as aws
from botocore.config import Config

from twostream.redaction import redact
from twostream.retrying import retry

T = TypeVar("T")

CONNECT_SECONDS, READ_SECONDS = 5, 20
CONNECTIONS = 64  # enough for reading ahead while a checkpoint is sent
OUTAGE_SECONDS = 120
# A server that has never answered is more likely a wrong address than an outage.
FIRST_CONTACT_SECONDS = CONNECT_SECONDS + 1
_TRANSIENT_ERRORS = (
    *(aws.ConnectionError, aws.HTTPClientError, aws.IncompleteReadError, aws.FlexibleChecksumError),
    *(aws.CredentialRetrievalError, aws.MetadataRetrievalError),
)

has_answered = threading.Event()
_client_locks: dict[int, threading.Lock] = defaultdict(threading.Lock)  # by process id


def request(uri: str, operation: Callable[[Any], T]) -> T:
    """`operation(client)`, repeated from its start for as long as a failure may be transient."""
    try:
        result = retry(
            lambda: operation(_own_client()),
            _should_retry,
            f"S3 is not answering; trying again for up to {OUTAGE_SECONDS} seconds.",
        )
    except (aws.BotoCoreError, aws.ClientError) as error:
        if isinstance(error, aws.ClientError) and not is_transient(error):
            has_answered.set()
        raise _explained(uri, error) from None
    has_answered.set()
    return result


def signed_url(address: dict[str, str], seconds: int) -> str:
    """Whoever has it can read the object for so long, so it must never be logged."""
    try:
        return _own_client().generate_presigned_url("get_object", address, seconds)
    except (aws.BotoCoreError, aws.ClientError) as error:
        raise _explained(address["Key"], error) from None


def is_transient(error: BaseException) -> bool:
    """Whether an error of botocore's may go away by itself."""
    status, code = _answer(error)
    return (
        isinstance(error, _TRANSIENT_ERRORS)
        or status in (408, 429, 500, 502, 503, 504)
        or code in ("RequestTimeout", "BadDigest")
    )


def _should_retry(error: Exception, failing_seconds: float) -> bool:
    if isinstance(error, aws.NoCredentialsError):
        # A client asks for its role's credentials only once, and a burst of workers misses replies.
        _client.cache_clear()
        return failing_seconds < FIRST_CONTACT_SECONDS
    patience = OUTAGE_SECONDS if has_answered.is_set() else FIRST_CONTACT_SECONDS
    return is_transient(error) and failing_seconds < patience


def _own_client() -> Any:
    with _client_locks[process_id := os.getpid()]:  # Otherwise each thread of a burst makes one.
        return _client(process_id)


@cache
def _client(process_id: int) -> Any:
    """Each process has its own client, because connections must not be shared across a fork."""
    config = Config(
        # boto's own retries count attempts rather than seconds, and do not cover reading a body.
        retries={"mode": "standard", "total_max_attempts": 1},
        connect_timeout=CONNECT_SECONDS,
        read_timeout=READ_SECONDS,
        max_pool_connections=CONNECTIONS,
        # Some compatible servers reject boto's default checksums. Uploads carry an MD5 instead.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    try:
        client = boto3.Session().client("s3", config=config)
    except ValueError:
        raise OSError("AWS_ENDPOINT_URL must be a URL such as http://host:8333.") from None
    client.meta.events.register("choose-signer.s3.GetObject", _sign_urls_with_version_4)
    return client


def _sign_urls_with_version_4(signature_version: object, **_: object) -> str | None:
    """boto3 would sign URLs by an old method, which newer buckets refuse."""
    return "s3v4-query" if signature_version in ("v4-query", "s3v4-query") else None


def _answer(error: BaseException) -> tuple[int | None, str | None]:
    """The HTTP status and S3's error code, if the server answered."""
    if not isinstance(error, aws.ClientError):
        return None, None
    return error.response["ResponseMetadata"]["HTTPStatusCode"], error.response["Error"].get("Code")


def _explained(uri: str, error: BaseException) -> OSError:
    status, code = _answer(error)
    detail = redact(" ".join(str(error).split()))
    if isinstance(error, aws.NoCredentialsError | aws.PartialCredentialsError):
        return PermissionError(
            f"There are no credentials for {uri}; give this machine a role, a profile, or "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    if isinstance(error, aws.CredentialRetrievalError | aws.MetadataRetrievalError):
        return PermissionError(f"Could not get the credentials for {uri} ({detail}).")
    if is_transient(error):
        return ConnectionError(
            f"S3 does not answer for {uri}; start the server, or correct "
            f"AWS_ENDPOINT_URL ({detail})."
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
    if status == 412:
        return OSError(f"{uri} changed while it was being read.")
    return OSError(f"{uri}: {detail}")
