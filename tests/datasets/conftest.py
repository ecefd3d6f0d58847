import os
from pathlib import Path

import numpy as np
import pytest

from twostream.datasets.catalog import open_catalog, survey
from twostream.datasets.check import check_dataset
from twostream.datasets.config import DataConfig
from twostream.storage import locate


class Dataset:
    """A project folder with stand-in videos, each with bytes of its own, and lists."""

    def __init__(self, folder):
        self.folder = folder
        self.videos.mkdir(parents=True)
        self.lists.mkdir()

    videos = property(lambda self: self.folder / "videos")
    lists = property(lambda self: self.folder / "lists")
    output = property(lambda self: locate(self.folder / "work/output"))

    def add(self, *ids, content=None):
        for video in ids:
            (self.videos / video).parent.mkdir(parents=True, exist_ok=True)
            (self.videos / video).write_bytes(os.fsencode(video) if content is None else content)

    def add_real(self, video, seconds, fps=2):
        from twostream.video.encode import write_video

        frames = np.random.default_rng(list(video.encode())).integers(
            256, size=(seconds, 16, 16, 3)
        )
        with locate(self.videos / video).writing() as path:
            write_video(path, frames.astype(np.uint8).repeat(fps, axis=0), fps)

    def write(self, name, text):
        (self.lists / name).parent.mkdir(exist_ok=True)
        (self.lists / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    def move_to(self, name):
        self.folder = self.folder.rename(self.folder.with_name(name))

    def config(self, splits=None, **settings):
        splits = None if splits is None else str(self.lists / splits)
        return DataConfig(**{"videos": str(self.videos), "splits": splits} | settings)

    def load(self, splits=None, *, seed=0, save=False, **settings):
        return open_catalog(self.config(splits, **settings), self.output, seed=seed, save=save)

    def check(self, splits=None, **settings):
        return check_dataset(self.config(splits, **settings), self.output)

    def labelled(self, splits=None, **settings):
        """Each sample's classes and subset, with nothing carved out."""
        catalog = self.load(splits, validation_fraction=0, test_fraction=0, **settings)
        return {
            sample.id: ("+".join(catalog.classes[label] for label in sample.labels), subset)
            for subset, samples in catalog.subsets.items()
            for sample in samples
        }

    def events(self, splits, **settings):
        """Each video's events as (start, end, class), whatever its subset."""
        config = self.config(splits, events=True, **settings)
        catalog = survey(config, self.output, seed=0, known=None, save=False)
        classes, annotations = catalog.classes, catalog.annotations
        return {
            video: [(round(start, 6), round(end, 6), classes[n]) for start, end, n in each.events]
            for video, each in annotations.items()
        }


@pytest.fixture
def dataset(tmp_path):
    return Dataset(tmp_path / "project")


@pytest.fixture
def forbid(monkeypatch):
    """Takes away the permission to open a path. Modes would not do, since root ignores them."""
    forbidden = set()

    def guarded(real):
        def open_(path, *arguments, **options):
            if str(path) in forbidden:
                raise PermissionError(13, "Permission denied", str(path))
            return real(path, *arguments, **options)

        return open_

    monkeypatch.setattr("os.open", guarded(os.open))
    monkeypatch.setattr("pathlib.Path.open", guarded(Path.open))
    return lambda path: forbidden.add(str(path))
