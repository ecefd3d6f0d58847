"""Objects on S3 or a compatible server, through the standard AWS configuration."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from twostream.storage.location import Entry, Location


@cache
def _client(process_id: int) -> Any:
    """One client a process, because connections must not be shared across a fork."""
    retries = {"mode": "standard", "max_attempts": 10}
    config = Config(retries=retries, connect_timeout=5, max_pool_connections=32)
    return boto3.Session().client("s3", config=config)


class S3Location(Location):
    @property
    def _address(self) -> dict[str, str]:
        bucket, _, key = self.uri.removeprefix("s3://").partition("/")
        return {"Bucket": bucket, "Key": key}

    @property
    def _prefix(self) -> str:
        key = self._address["Key"]
        return f"{key}/" if key else ""

    @contextmanager
    def _s3(self) -> Iterator[Any]:
        try:
            yield _client(os.getpid())
        except (Boto3Error, BotoCoreError, ClientError) as error:
            code = error.response["Error"]["Code"] if isinstance(error, ClientError) else None
            kind = FileNotFoundError if code in {"404", "NoSuchKey", "NoSuchBucket"} else OSError
            raise kind(f"{self}: {error}") from None

    def _pages(self, **options: Any) -> Iterator[dict[str, Any]]:
        with self._s3() as s3:
            yield from s3.get_paginator("list_objects_v2").paginate(
                Bucket=self._address["Bucket"], Prefix=self._prefix, **options
            )

    def is_file(self) -> bool:
        try:
            return bool(self._prefix) and self.size() >= 0
        except FileNotFoundError:
            return False

    def is_folder(self) -> bool:
        try:
            return "Contents" in next(self._pages(MaxKeys=1))
        except FileNotFoundError:
            return False

    def size(self) -> int:
        with self._s3() as s3:
            return s3.head_object(**self._address)["ContentLength"]

    def folders(self) -> list[str]:
        return sorted(
            folder["Prefix"].removeprefix(self._prefix).rstrip("/")
            for page in self._pages(Delimiter="/")
            for folder in page.get("CommonPrefixes", ())
        )

    def walk(self) -> Iterator[Entry]:
        prefix = self._prefix
        for page in self._pages():
            for item in page.get("Contents", ()):
                if not item["Key"].endswith("/"):
                    modified_ns = int(item["LastModified"].timestamp()) * 10**9
                    yield Entry(item["Key"].removeprefix(prefix), item["Size"], modified_ns)

    def read_bytes(self) -> bytes:
        with self._s3() as s3:
            return s3.get_object(**self._address)["Body"].read()

    def read_range(self, start: int, size: int) -> bytes:
        with self._s3() as s3:
            span = f"bytes={start}-{start + size - 1}"
            return s3.get_object(**self._address, Range=span)["Body"].read()

    @contextmanager
    def local_copy(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"download{Path(self.name).suffix}")
            with self._s3() as s3:
                s3.download_file(**self._address, Filename=str(path))
            yield path

    @contextmanager
    def writing(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "upload")
            yield path
            with self._s3() as s3:
                s3.upload_file(Filename=str(path), **self._address)

    def delete(self) -> None:
        with self._s3() as s3:
            s3.delete_object(**self._address)
