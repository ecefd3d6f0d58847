"""`s3://` locations on a real server."""

import os
import pickle
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from cluster.relay import Relay, Trap
from twostream.storage import cache, locate, s3_client

pytestmark = pytest.mark.cluster


@pytest.fixture
def reconnect(aws, monkeypatch, tmp_path):
    """Start over as a new process with these settings would."""

    def forget(**environment):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        s3_client._client.cache_clear()
        s3_client.has_answered.clear()
        cache.shared_cache.cache_clear()

    forget(TWOSTREAM_CACHE_DIR=str(tmp_path / "cache"))
    yield forget
    forget()


@pytest.fixture
def relay(aws, reconnect):
    server = urlsplit(aws["AWS_ENDPOINT_URL"])
    relay = Relay((server.hostname, 0), (server.hostname, server.port))
    reconnect(AWS_ENDPOINT_URL=relay.url)
    return relay


@pytest.fixture
def prefix(reconnect):
    return locate(f"s3://twostream/{uuid.uuid4().hex}")


def test_a_prefix_behaves_as_a_folder_does(prefix, tmp_path):
    names = ["a/one", "a/b/two é+%20#?.mp4", "ab/empty", "c"]

    def observe(root):
        for name in names:
            (root / name).write_bytes(name.encode() * ("empty" not in name))
        with (root / "gone").writing() as path:
            path.write_bytes(b"x")
        (root / "gone").delete()
        (root / "never there").delete()
        with pytest.raises(ZeroDivisionError), (root / "abandoned").writing() as path:
            path.write_bytes(b"%d" % (1 // 0))
        for read in ("read_bytes", "size"):
            with pytest.raises(FileNotFoundError):
                getattr(root / "gone", read)()
        with (root / names[1]).local_copy() as path:
            copied = path.read_bytes()
        return (
            sorted((entry.path, entry.size) for entry in root.walk()),
            (root.folders(), list((root / "nowhere").walk()), copied),
            [((root / name).is_file(), (root / name).is_folder()) for name in ("a", "c", "gone")],
            [(root / "a/one").read_range(*span) for span in ((1, 3), (3, 9), (5, 1), (0, 0))],
        )

    assert observe(prefix) == observe(locate(tmp_path / "folder"))


def test_a_listing_goes_past_its_first_page(prefix):
    names = [f"{number:04d}" for number in range(1003)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: (prefix / name).write_bytes(b""), names))
    assert sorted(entry.path for entry in prefix.walk()) == names
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: (prefix / name).delete(), names))


def test_an_upload_that_is_cut_off_leaves_the_old_file_and_is_made_again(prefix, relay):
    file, content, meanwhile = prefix / "file", os.urandom(9 * 2**20), []  # in two parts
    file.write_bytes(b"old")
    relay.traps.append(Trap("PUT", lambda _: meanwhile.append(file.read_bytes()), midway=True))
    with file.writing() as path:
        path.write_bytes(content)
    assert meanwhile == [b"old"]
    with file.local_copy() as path:
        assert path.read_bytes() == content


def test_a_new_worker_waits_out_an_outage_but_a_wrong_address_is_named(
    prefix, relay, reconnect, monkeypatch
):
    (prefix / "file").write_bytes(b"content")
    sent = pickle.dumps(prefix / "file")
    assert os.environ["AWS_SECRET_ACCESS_KEY"].encode() not in sent
    reconnect()
    monkeypatch.setattr(s3_client, "FIRST_CONTACT_SECONDS", 0)
    relay.is_down = True
    with pytest.raises(OSError, match="correct AWS_ENDPOINT_URL"):
        (prefix / "file").read_bytes()
    threading.Timer(1, setattr, (relay, "is_down", False)).start()
    assert pickle.loads(sent).read_bytes() == b"content"


def test_wrong_keys_and_a_missing_bucket_are_named(prefix, reconnect):
    with pytest.raises(FileNotFoundError, match=r"bucket .* does not exist"):
        list(locate("s3://no-such-bucket/store").walk())
    reconnect(AWS_SECRET_ACCESS_KEY="wrong")
    for request in ((prefix / "file").is_file, (prefix / "file").local_copy().__enter__):
        with pytest.raises(PermissionError, match="correct the AWS credentials"):
            request()


def test_a_cached_file_costs_no_request_after_its_first_read(prefix, relay):
    content = os.urandom(100_000)
    (prefix / "file").write_bytes(content)
    (prefix / "file").cached().read_range(0, 1)
    relay.requests.clear()
    assert (prefix / "file").cached().read_range(40_000, 500) == content[40_000:40_500]
    assert relay.requests == []


def test_without_room_in_the_cache_reads_go_to_s3(prefix, reconnect, tmp_path):
    reconnect(TWOSTREAM_CACHE_GB="0.000000005")
    (prefix / "file").write_bytes(b"content")
    assert (prefix / "file").cached().read_range(1, 3) == b"ont"
    with (prefix / "file").cached().local_copy() as path:
        assert path.read_bytes() == b"content"
    assert list((tmp_path / "cache/files").iterdir()) == []
