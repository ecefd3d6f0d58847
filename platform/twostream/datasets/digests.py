"""The digest of a video's bytes, which is the ETag that a default upload to S3 gives it."""

from collections.abc import Iterable
from hashlib import md5
from pathlib import Path

_CHUNK_BYTES = 8 * 2**20
_MAX_CHUNKS = 10_000
_READ_BYTES = 2**20

EMPTY = md5(usedforsecurity=False).hexdigest()


def file_digest(path: str, size: int) -> str:
    """The MD5, or from 8 MiB on the MD5 of the chunks' MD5s and their count, as boto3 uploads."""
    chunk_bytes = _CHUNK_BYTES
    while size > chunk_bytes * _MAX_CHUNKS:
        chunk_bytes *= 2
    chunks = []
    with Path(path).open("rb") as file:
        for start in range(0, size or 1, chunk_bytes):
            chunks.append(md5(usedforsecurity=False))
            for at in range(start, min(size, start + chunk_bytes), _READ_BYTES):
                chunks[-1].update(file.read(min(_READ_BYTES, size - at)))
    if size < _CHUNK_BYTES:
        return chunks[0].hexdigest()
    joined = b"".join(chunk.digest() for chunk in chunks)
    return f"{md5(joined, usedforsecurity=False).hexdigest()}-{len(chunks)}"


def folder_digest(frame_digests: Iterable[str]) -> str:
    return md5(" ".join(frame_digests).encode(), usedforsecurity=False).hexdigest()
