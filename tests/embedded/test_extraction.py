import time

import numpy as np
import pytest

from made_stores import extract_here, files_of
from twostream.cluster.extraction import Extractor
from twostream.cluster.nodes import check_nodes
from twostream.errors import InputError
from twostream.extraction.plan import plan
from twostream.extraction.worker import Extraction
from twostream.storage import locate
from twostream.store.layers import FRAMES
from twostream.store.naming import record_names
from twostream.store.reader import Store
from twostream.store.upkeep import prepare_store
from twostream.video.config import FrameConfig
from video_files import encode, panning

pytestmark = pytest.mark.usefixtures("embedded")


def test_workers_store_what_one_thread_would(tmp_path):
    (videos := tmp_path / "videos").mkdir()
    lengths = {f"{count}.mp4": count for count in range(3, 9)}
    for name, count in lengths.items():
        encode(videos / name, panning(count))
    root, config, files = locate(tmp_path / "store"), FrameConfig(short_side=None), files_of(videos)
    store = record_names(prepare_store(root, config, [FRAMES]), locate(videos), files, [*lengths])

    extractor = Extractor(Extraction(locate(videos), root, config, 120, time.time_ns()), None, 1)
    extractor.compute(plan(store, files, [FRAMES]))

    assert extractor.frames_done == sum(lengths.values())
    alone, _ = extract_here(videos, tmp_path / "alone", directions=())
    for name, count in lengths.items():
        rows = range(count)
        assert np.array_equal(Store(root).frames(name, rows), alone.frames(name, rows))


def test_a_node_that_cannot_see_an_input_is_named(tmp_path):
    video, places = locate(tmp_path / "a.mp4"), {"store": locate(tmp_path / "store")}
    with pytest.raises(InputError, match=r"On the node 127\.0\.0\.1: `data\.videos` is not"):
        check_nodes({"data.videos": video}, places)
    video.write_bytes(b"video")
    assert check_nodes({"data.videos": video}, places) == []
    assert list(places["store"].walk()) == []
