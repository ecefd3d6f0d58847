"""A video is known by its bytes."""

import os
from hashlib import md5

import pytest

from twostream.datasets.catalog import open_catalog
from twostream.datasets.sample import VideoFile

MIB = 2**20


def contents(dataset):
    return {file.id: file.content for file in dataset.load().files}


@pytest.fixture
def clips(dataset):
    dataset.add("a/1.avi", "b/1.avi")
    return dataset


@pytest.mark.parametrize(
    ("size", "chunks"), [(3, 0), (8 * MIB - 1, 0), (8 * MIB, 1), (17 * MIB, 3)]
)
def test_the_digest_is_the_etag_of_a_default_upload(clips, size, chunks):
    content = (bytes(range(251)) * (size // 251 + 1))[:size]
    clips.add("a/1.avi", content=content)
    digests = b"".join(md5(content[8 * MIB * n :][: 8 * MIB]).digest() for n in range(chunks))
    etag = f"{md5(digests).hexdigest()}-{chunks}" if chunks else md5(content).hexdigest()
    assert contents(clips)["a/1.avi"] == etag


def test_new_bytes_are_seen_though_the_size_and_the_time_are_the_same(clips):
    contents(clips)
    status = (clips.videos / "a/1.avi").stat()
    clips.add("a/1.avi", content=bytes(status.st_size))
    os.utime(clips.videos / "a/1.avi", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert contents(clips)["a/1.avi"] == md5(bytes(status.st_size)).hexdigest()


def test_an_unchanged_file_is_read_once(clips, forbid):
    before = contents(clips)
    forbid(clips.videos / "a/1.avi")
    clips.add("a/2.avi")
    assert before.items() < contents(clips).items()


def test_a_damaged_cache_changes_nothing(clips):
    before = contents(clips)
    (cache,) = clips.folder.rglob("digests.parquet")
    cache.write_bytes(b"damaged")
    assert contents(clips) == before


def test_a_folder_of_frames_is_known_by_its_frames_in_order(dataset):
    for folder, numbers in {"a/x": (1, 2, 3), "a/y": (9, 10, 11), "b/z": (3, 2, 1)}.items():
        for picture, number in enumerate(numbers):
            dataset.add(f"{folder}/{number}.png", content=bytes([picture]))
    found = contents(dataset)
    assert found["a/x"] == found["a/y"] != found["b/z"]


def test_a_stores_videos_stand_for_the_walk(dataset):
    known = tuple(VideoFile(video, video * 2, 1, 2) for video in ("a/1.avi", "b/frames"))
    catalog = open_catalog(dataset.config(), dataset.output, known=known)
    assert (catalog.files, catalog.classes) == (known, ("a", "b"))
