"""Objects on S3 or a compatible server, through the standard AWS configuration."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from botocore.exceptions import ClientError

from twostream.storage import s3_client
from twostream.storage.cache import shared_cache
from twostream.storage.location import Entry, Location, naming_a_full_disk

T = TypeVar("T")


class S3Location(Location):
    @property
    def _address(self) -> dict[str, str]:
        bucket, _, key = self.uri.removeprefix("s3://").partition("/")
        return {"Bucket": bucket, "Key": key}

    @property
    def _prefix(self) -> str:
        key = self._address["Key"]
        return f"{key}/" if key else ""

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (type(self), self.uri, s3_client.has_answered.is_set())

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
        about = self._request(lambda s3: s3.head_object(**self._address))
        return about["ETag"], about["ContentLength"]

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
        def read(s3: Any) -> bytes:
            try:
                span = f"bytes={start}-{start + size - 1}"
                return s3.get_object(**self._address, Range=span)["Body"].read()
            except ClientError as error:
                if error.response["Error"]["Code"] == "InvalidRange":
                    return b""
                raise

        return self._request(read) if size else b""

    def download_into(self, file: BinaryIO) -> None:
        def download(s3: Any) -> None:
            file.seek(0)
            s3.download_fileobj(**self._address, Fileobj=file)

        self._request(download)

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
            self._request(lambda s3: s3.upload_file(Filename=str(path), **self._address))

    def write_bytes(self, content: bytes) -> None:
        self._request(lambda s3: s3.put_object(**self._address, Body=content))

    def delete(self) -> None:
        self._request(lambda s3: s3.delete_object(**self._address))


class _CachedS3Location(S3Location):
    """Read from the local disk if the cache has room for it, and otherwise from S3."""

    def read_range(self, start: int, size: int) -> bytes:
        content = shared_cache().read_range(self, start, size)
        return super().read_range(start, size) if content is None else content

    @contextmanager
    def local_copy(self) -> Iterator[Path]:
        if path := shared_cache().whole_file(self):
            yield path
        else:
            with super().local_copy() as path:
                yield path


def _received(kind: type[S3Location], uri: str, has_answered: bool) -> S3Location:
    """A worker that starts during an outage waits it out, since its sender has reached S3."""
    if has_answered:
        s3_client.has_answered.set()
    return kind(uri)
