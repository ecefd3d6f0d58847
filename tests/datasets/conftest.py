import pytest

from twostream.datasets.catalog import load_catalog
from twostream.datasets.config import DataConfig


class Dataset:
    """A folder of stand-in videos and one of lists. Listing never opens a video."""

    def __init__(self, folder):
        self.videos, self.lists = folder / "videos", folder / "lists"
        self.videos.mkdir()
        self.lists.mkdir()

    def add(self, *ids):
        for video in ids:
            (self.videos / video).parent.mkdir(parents=True, exist_ok=True)
            (self.videos / video).write_bytes(video.encode(errors="replace"))

    def write(self, name, text):
        (self.lists / name).parent.mkdir(exist_ok=True)
        (self.lists / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def config(self, splits=None, **settings):
        splits = None if splits is None else str(self.lists / splits)
        return DataConfig(videos=str(self.videos), splits=splits, **settings)

    def load(self, splits=None, *, seed=0, previous=None, **settings):
        return load_catalog(self.config(splits, **settings), seed, previous)

    def labelled(self, splits=None, **settings):
        """Each video's class and part, with nothing carved out."""
        catalog = self.load(splits, validation_fraction=0, test_fraction=0, **settings)
        return {
            video.id: (catalog.classes[video.label], part)
            for part, videos in catalog.parts.items()
            for video in videos
        }


@pytest.fixture
def dataset(tmp_path):
    return Dataset(tmp_path)
