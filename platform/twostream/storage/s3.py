"""Objects on S3 or a compatible server, through the standard AWS configuration."""

import base64
import hashlib
import math
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from botocore.exceptions import ClientError

from twostream.storage import s3_client, s3_ranges
from twostream.storage.cache import shared_cache
from twostream.storage.local import LocalLocation
from twostream.storage.location import Entry, Location, naming_a_full_disk

T = TypeVar("T")

# Large files move in parts, each retried by itself. boto's transfers would start all over.
_PART_BYTES = 8 * 2**20
_PARTS_AT_ONCE = 8
_MAX_PARTS = 10_000  # This and the next are S3's limits.
_MAX_COPY_BYTES = 5 * 2**30


class S3Location(Location):
    @property
    def _bucket_and_key(self) -> tuple[str, str]:
        bucket, _, key = self.uri.removeprefix("s3://").partition("/")
        return bucket, key

    @property
    def _address(self) -> dict[str, str]:
        bucket, key = self._bucket_and_key
        return {"Bucket": bucket, "Key": key}

    @property
    def _prefix(self) -> str:
        key = self._address["Key"]
        return f"{key}/" if key else ""

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self.uri, s3_client.has_answered.is_set())

    def _request(self, operation: Callable[[Any], T]) -> T:
        return s3_client.request(self.uri, operation)

    def _pages(self, **options: Any) -> Iterator[dict[str, Any]]:
        options |= {"Bucket": self._address["Bucket"], "Prefix": self._prefix}
        while True:
            page = self._request(lambda s3: s3.list_objects_v2(**options))
            yield page
            if not page.get("IsTruncated"):
                return
            options["ContinuationToken"] = page["NextContinuationToken"]

    def is_file(self) -> bool:
        try:
            return bool(self._prefix) and self.size() >= 0
        except FileNotFoundError:
            return False

    def is_folder(self) -> bool:
        try:
            return any("Contents" in page for page in self._pages(MaxKeys=1))
        except FileNotFoundError:
            return False

    def size(self) -> int:
        return self.version()[1]

    def version(self) -> tuple[str, int]:
        """The ETag and the size."""
        about = self._head()
        return about["ETag"], about["ContentLength"]

    def _head(self) -> dict[str, Any]:
        return self._request(lambda s3: s3.head_object(**self._address))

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
                    path, etag = item["Key"].removeprefix(prefix), item["ETag"].strip('"')
                    yield Entry(path, item["Size"], modified_ns, etag)

    def read_bytes(self) -> bytes:
        return self._request(lambda s3: s3.get_object(**self._address)["Body"].read())

    def read_range(self, start: int, size: int) -> bytes:
        content = s3_ranges.read_range(*self._bucket_and_key, start, size) if size else b""
        return self._get_range(start, size) if content is None else content

    def _get_range(self, start: int, size: int, **conditions: str) -> bytes:
        def read(s3: Any) -> bytes:
            try:
                span = f"bytes={start}-{start + size - 1}"
                return s3.get_object(**self._address, **conditions, Range=span)["Body"].read()
            except ClientError as error:
                if error.response["Error"]["Code"] == "InvalidRange":
                    return b""
                raise

        return self._request(read) if size else b""

    def download_into(self, file: BinaryIO) -> None:
        etag, size = self.version()

        def download(start: int) -> None:
            content = self._get_range(start, _PART_BYTES, IfMatch=etag)
            while content:  # A disk that is filling up takes some of it before it raises.
                written = os.pwrite(file.fileno(), content, start)
                start, content = start + written, content[written:]

        _in_parallel(download, range(0, size, _PART_BYTES))

    def cached(self) -> Location:
        return _CachedS3Location(self.uri)

    @contextmanager
    def local_copy(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"download{Path(self.name).suffix}")
            with naming_a_full_disk(tempfile.gettempdir()), path.open("wb") as file:
                self.download_into(file)
            yield path

    @contextmanager
    def writing(self) -> Iterator[Path]:
        with naming_a_full_disk(tempfile.gettempdir()), tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "upload")
            yield path
            if path.stat().st_size > _PART_BYTES:
                self._upload_in_parts(LocalLocation(str(path)))
            else:
                self.write_bytes(path.read_bytes())

    def write_bytes(self, content: bytes) -> None:
        self._request(lambda s3: s3.put_object(**self._address, **_with_md5(content)))

    def _upload_in_parts(self, file: Location) -> None:
        size, marker = file.size(), {"upload": uuid.uuid4().hex}
        part_bytes = max(_PART_BYTES, math.ceil(size / _MAX_PARTS))
        begun = self._request(
            lambda s3: s3.create_multipart_upload(**self._address, Metadata=marker)
        )
        upload = self._address | {"UploadId": begun["UploadId"]}

        def send(start: int) -> dict[str, Any]:
            number = {"PartNumber": start // part_bytes + 1}
            body = _with_md5(file.read_range(start, part_bytes))
            sent = self._request(lambda s3: s3.upload_part(**upload, **number, **body))
            return number | {"ETag": sent["ETag"]}

        try:
            parts = {"Parts": _in_parallel(send, range(0, size, part_bytes))}
            self._request(lambda s3: s3.complete_multipart_upload(**upload, MultipartUpload=parts))
        except FileNotFoundError:
            # If the reply to the last request was lost, its retry finds the upload already over.
            metadata = self._head()["Metadata"]
            if marker["upload"] not in metadata.values():
                raise
        except BaseException as error:
            if not isinstance(error, ConnectionError):  # S3 bills for the parts until they go.
                with suppress(OSError):
                    self._request(lambda s3: s3.abort_multipart_upload(**upload))
            raise

    def copy_from(self, source: Location) -> None:
        if not isinstance(source, S3Location) or source.size() > _MAX_COPY_BYTES:
            super().copy_from(source)
        elif source.uri != self.uri:
            self._request(lambda s3: s3.copy_object(**self._address, CopySource=source._address))

    def delete(self) -> None:
        self._request(lambda s3: s3.delete_object(**self._address))


class _CachedS3Location(S3Location):
    """Read from the local disk if the cache has room for it, and otherwise from S3."""

    def read_checked(
        self, start: int, size: int, file_size: int, parse: Callable[[bytes], T | None]
    ) -> T | None:
        cache = shared_cache()
        if (kept := cache.read_range(self.uri, start, size)) and (parsed := parse(kept)):
            return parsed
        if parsed := parse(content := self.read_range(start, size)):
            cache.keep_range(self.uri, file_size, start, content)
        return parsed

    @contextmanager
    def local_copy(self) -> Iterator[Path]:
        if path := shared_cache().whole_file(self):
            yield path
        else:
            with super().local_copy() as path:
                yield path


def _in_parallel(transfer: Callable[[int], T], starts: range) -> list[T]:
    if len(starts) < 2:
        return list(map(transfer, starts))
    with ThreadPoolExecutor(_PARTS_AT_ONCE) as pool:
        return list(pool.map(transfer, starts))


def _with_md5(content: bytes) -> dict[str, Any]:
    digest = hashlib.md5(content, usedforsecurity=False).digest()
    return {"Body": content, "ContentMD5": base64.b64encode(digest).decode()}


def _unpickle(kind: type[S3Location], uri: str, has_answered: bool) -> S3Location:
    """A worker that starts during an outage waits it out, since the driver has reached S3."""
    if has_answered:
        s3_client.has_answered.set()
    return kind(uri)
