import errno
from pathlib import Path

import pytest

from twostream.errors import InputError
from twostream.storage import locate


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(tmp_path):
    file = locate(tmp_path) / "new folder/file"
    file.write_bytes(b"old")
    with pytest.raises(KeyError), file.writing() as path:
        path.write_bytes(b"half")
        raise KeyError
    assert file.read_bytes() == b"old"
    assert [entry.path for entry in locate(tmp_path).walk()] == ["new folder/file"]


def test_a_full_disk_is_named_even_behind_another_error(tmp_path):
    with pytest.raises(OSError, match="is full") as raised, (locate(tmp_path) / "a").writing():
        try:
            raise OSError(errno.ENOSPC, "No space left on device")
        finally:
            raise RuntimeError("what torch.save says next")
    assert str(tmp_path) in str(raised.value)


def test_a_walk_follows_links_but_not_round_a_loop(tmp_path):
    for name in ("root/a/one", "elsewhere/two"):
        (locate(tmp_path) / name).write_bytes(b"")
    (tmp_path / "root/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "root/a/loop").symlink_to(tmp_path / "root")
    assert {entry.path for entry in locate(tmp_path / "root").walk()} == {"a/one", "linked/two"}


def test_a_uri_is_a_path_or_on_s3():
    assert str(locate("s3://bucket/a b/") / "c") == "s3://bucket/a b/c"
    assert str(locate("a/../b")) == str(Path.cwd() / "b")
    with pytest.raises(InputError, match="gs://"):
        locate("gs://bucket")


def test_a_scan_reports_a_broken_link_where_a_walk_passes_over_it(tmp_path):
    (locate(tmp_path) / "a/file").write_bytes(b"")
    (tmp_path / "a/link").symlink_to("gone")
    errors = {}
    for entries in (locate(tmp_path).walk(), locate(tmp_path).scan(errors.__setitem__)):
        assert [entry.path for entry in entries] == ["a/file"]
    assert {path: type(error) for path, error in errors.items()} == {"a/link": FileNotFoundError}
