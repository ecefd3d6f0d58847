"""Ranged reads through a signed URL, which serves for all the ranges of an object.

A request through boto3 takes four times the CPU, and nearly as much as decoding a small sample.
Whatever goes wrong here is left to boto3, which retries it or explains it.
"""

import os
import time
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

import urllib3
from botocore.utils import get_environ_proxies

from twostream.storage import s3_client

_URL_SECONDS = 300  # boto3 renews a role's credentials at least ten minutes before they expire.
_PAUSE_SECONDS = 30  # so that a server that refuses signed URLs is not asked twice for each range

_paused_until = 0.0


def read_range(bucket: str, key: str, start: int, size: int) -> bytes | None:
    """None if it did not get exactly that range."""
    global _paused_until
    if (now := time.monotonic()) < _paused_until:
        return None
    with suppress(OSError, urllib3.exceptions.HTTPError):
        if signed := _signed(bucket, key, os.getpid(), now // _URL_SECONDS):
            pool, path = signed
            span = {"Range": f"bytes={start}-{start + size - 1}"}
            reply = pool.urlopen("GET", path, headers=span, redirect=False, preload_content=False)
            with reply:
                if reply.status == 206 and len(content := reply.read()) == size:
                    return content
    _paused_until = time.monotonic() + _PAUSE_SECONDS
    return None


@lru_cache(2**14)
def _signed(
    bucket: str, key: str, process_id: int, period: float
) -> tuple[urllib3.HTTPConnectionPool, str] | None:
    """The server's connections and the signed path. Behind a proxy, there are none."""
    url = urlsplit(s3_client.signed_url({"Bucket": bucket, "Key": key}, 2 * _URL_SECONDS))
    pool = _connections(f"{url.scheme}://{url.netloc}", process_id)
    return (pool, f"{url.path}?{url.query}") if pool else None


@lru_cache
def _connections(server: str, process_id: int) -> urllib3.HTTPConnectionPool | None:
    if server.partition(":")[0] in get_environ_proxies(server):
        return None
    timeout = urllib3.Timeout(connect=s3_client.CONNECT_SECONDS, read=s3_client.READ_SECONDS)
    return urllib3.connection_from_url(
        server, maxsize=s3_client.CONNECTIONS, timeout=timeout, retries=False
    )
