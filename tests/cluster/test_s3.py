"""`s3://` locations on a real server."""

import json
import multiprocessing
import os
import pickle
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from botocore.exceptions import ConnectionClosedError

from cluster.relay import Relay, Trap
from twostream.storage import cache, locate, s3_client, s3_ranges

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
        s3_ranges._signed.cache_clear()
        s3_ranges._connections.cache_clear()
        s3_ranges._paused_until = 0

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


def test_only_the_part_that_failed_is_moved_again(prefix, relay):
    file, content = prefix / "file", os.urandom(17 * 2**20)  # in three parts
    relay.traps.append(Trap("PUT .*partNumber=2", print, midway=True))
    with file.writing() as path:
        path.write_bytes(content)
    assert [len(relay.matching(f"PUT .*partNumber={n}")) for n in (1, 2, 3)] == [1, 2, 1]
    relay.traps.append(Trap("GET", print, skip=1))
    with file.local_copy() as path:
        assert path.read_bytes() == content
    assert len(relay.matching("GET")) == 4


def test_a_request_that_fails_after_longer_than_the_patience_is_retried(prefix, relay, monkeypatch):
    (prefix / "file").write_bytes(b"content")
    monkeypatch.setattr(s3_client, "OUTAGE_SECONDS", 0.2)
    relay.traps.append(Trap("GET", lambda _: time.sleep(0.4)))
    assert (prefix / "file").read_bytes() == b"content"
    assert len(relay.matching("GET")) == 2


def test_an_upload_survives_a_lost_reply_to_its_last_request(prefix):
    lost = []

    def lose_once(**_):
        if not lost:
            lost.append(True)
            raise ConnectionClosedError(endpoint_url="")

    events = s3_client._client(os.getpid()).meta.events
    events.register("after-call.s3.CompleteMultipartUpload", lose_once)
    with (prefix / "file").writing() as path:
        path.write_bytes(content := os.urandom(9 * 2**20))
    assert lost
    assert (prefix / "file").read_bytes() == content


def test_a_file_that_is_replaced_during_a_download_is_never_mixed(prefix, relay):
    (file := prefix / "file").write_bytes(b"old")
    relay.traps.append(Trap("GET", lambda _: file.write_bytes(b"new")))
    with pytest.raises(OSError, match="changed while it was being read"), file.local_copy():
        pass


def test_a_copy_within_s3_moves_no_bytes_through_this_machine(prefix, relay, tmp_path):
    (local := locate(tmp_path / "file")).write_bytes(b"content")
    (source := prefix / "é +%20#?").copy_from(local)
    (prefix / "copy").copy_from(source)
    assert relay.matching("GET") == []
    assert (prefix / "copy").read_bytes() == b"content"


def test_a_forked_process_reads_over_connections_of_its_own(prefix):
    (prefix / "file").write_bytes(bytes(range(100)))

    def reads_right(start):
        return all((prefix / "file").read_range(start, 1) == bytes([start]) for _ in range(30))

    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(not reads_right(1)))
    child.start()
    assert reads_right(2)
    child.join()
    assert child.exitcode == 0


@contextmanager
def stub_server(answer):
    """The URL of a server that replies with `answer(request)`, a status and a text."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, text = answer(self)
            self.send_response(status)
            self.send_header("Content-Length", len(text))
            self.send_header("ETag", "etag")
            self.end_headers()
            self.wfile.write(text.encode())

        do_PUT = do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_missed_reply_about_a_role_is_asked_for_again(prefix, aws, reconnect, monkeypatch):
    (prefix / "file").write_bytes(b"content")
    role = {
        "AccessKeyId": aws["AWS_ACCESS_KEY_ID"],
        "SecretAccessKey": aws["AWS_SECRET_ACCESS_KEY"],
    }
    replies = [
        (200, json.dumps(role | {"Token": "", "Expiration": "2999-01-01T00:00:00Z"})),
        (503, ""),
    ]

    def metadata(request):
        return replies.pop() if request.path.endswith("/worker") else (200, "worker")

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with stub_server(metadata) as url:
        reconnect(
            AWS_EC2_METADATA_SERVICE_ENDPOINT=url,
            AWS_EC2_METADATA_DISABLED="false",
            AWS_SHARED_CREDENTIALS_FILE=os.devnull,
            AWS_CONFIG_FILE=os.devnull,
        )
        assert (prefix / "file").read_bytes() == b"content"
    assert replies == []


def test_a_server_that_rejects_newer_checksums_takes_uploads(reconnect):
    digests = []

    def strict(request):
        if "checksum" in str(request.headers).lower():
            return 400, "<Error><Code>InvalidArgument</Code></Error>"
        if request.command == "PUT":
            digests.append(request.headers["Content-MD5"])
        return 200, "<Result><UploadId>1</UploadId></Result>"

    with stub_server(strict) as url:
        reconnect(AWS_ENDPOINT_URL=url)
        for content in (b"", bytes(9 * 2**20)):
            with locate("s3://bucket/file").writing() as path:
                path.write_bytes(content)
    assert digests[0] == "1B2M2Y8AsgTpgAmY7PhCfg=="  # The MD5 of nothing.
    assert len(digests) == 3
    assert all(digests)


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


def test_a_cached_range_costs_one_request_and_another_once_it_is_damaged(prefix, relay, tmp_path):
    content = os.urandom(100_000)
    (prefix / "file").write_bytes(content)
    relay.requests.clear()

    def requests_after_reading(start):
        wanted = content[start : start + 500]
        file = (prefix / "file").cached()
        assert file.read_checked(start, 500, len(content), lambda got: got == wanted or None)
        return len(relay.requests)

    assert [requests_after_reading(start) for start in (40_000, 40_000, 0, 0)] == [1, 1, 2, 2]
    (copy,) = (tmp_path / "cache/files").iterdir()
    copy.write_bytes(b"damage")
    assert [requests_after_reading(start) for start in (40_000, 40_000)] == [3, 3]


def test_ranges_share_one_signed_url_and_a_dropped_one_is_read_again(prefix, relay):
    (file := prefix / "file").write_bytes(content := os.urandom(1000))
    assert [file.read_range(at, 9) for at in (0, 500)] == [content[:9], content[500:509]]
    first, second = relay.matching("GET")
    assert first == second and "X-Amz-Signature" in first
    relay.traps.append(dropped := Trap("GET", print))
    assert file.read_range(7, 9) == content[7:16]
    assert dropped.sprung.is_set()


def test_a_range_of_a_file_with_any_name_is_read(prefix):
    (file := prefix / "é +%20#?").write_bytes(b"content")
    assert file.read_range(1, 3) == b"ont"


def test_a_server_that_refuses_signed_urls_is_not_asked_twice_for_each_range(reconnect):
    signed = []

    def headers_only(request):
        signed.append("Signature" in request.path)
        return (403, "<Error/>") if signed[-1] else (206, "range")

    with stub_server(headers_only) as url:
        reconnect(AWS_ENDPOINT_URL=url)
        assert [locate("s3://bucket/file").read_range(0, 5) for _ in range(3)] == [b"range"] * 3
    assert signed == [True, False, False, False]


def test_training_from_s3_without_a_cache_gives_the_local_weights(
    prefix, relay, reconnect, tmp_path
):
    import torch

    from small_tasks import flow_task, squares_store
    from twostream.training.loop import train

    reconnect(TWOSTREAM_CACHE_GB="0")
    store = squares_store(tmp_path)
    for entry in store.root.walk():
        (prefix / entry.path).copy_from(store.root / entry.path)
    local, remote = (flow_task(store, tmp_path / n, f"train.loaders={n}") for n in "02")
    dataset = remote.datasets[0]._replace(clips=replace(remote.datasets[0].clips, root=prefix))
    for task in (local, replace(remote, datasets=[dataset])):
        train(task, torch.device("cpu"))
    assert remote.weights.read_bytes() == local.weights.read_bytes()
    assert 2 <= len(relay.matching("GET .*/shards/")) <= 8  # for 140 samples in one shard
    assert not (tmp_path / "cache").exists()


def test_a_burst_of_threads_shares_one_client(prefix):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: (prefix / str(number)).is_file(), range(8)))
    assert s3_client._client.cache_info().misses == 1


def test_without_room_in_the_cache_reads_go_to_s3(prefix, reconnect, tmp_path):
    reconnect(TWOSTREAM_CACHE_GB="0.000000005")
    (prefix / "file").write_bytes(b"content")
    assert (prefix / "file").cached().read_checked(1, 3, 7, bytes) == b"ont"
    with (prefix / "file").cached().local_copy() as path:
        assert path.read_bytes() == b"content"
    assert list((tmp_path / "cache/files").iterdir()) == []
