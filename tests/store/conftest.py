import pytest

import twostream
from made_stores import extract_here
from twostream.video.encode import write_video
from video_files import panning


@pytest.fixture
def videos(tmp_path):
    (tmp_path / "videos/walk").mkdir(parents=True)
    for name, count in (("a", 30), ("b", 12)):
        write_video(tmp_path / f"videos/walk/{name}.mp4", panning(count), 25, lossless=True)
    return tmp_path / "videos"


@pytest.fixture
def store(videos, tmp_path):
    extract_here(videos, tmp_path / "store")
    return twostream.open_store(tmp_path / "store")
