import pytest

from made_stores import extract_here, files_of, flow_layer
from twostream.extraction.estimate import estimate
from twostream.flow.config import FlowConfig
from twostream.storage import locate
from twostream.store.layers import FRAMES
from twostream.video.config import FrameConfig
from video_files import encode, panning


def test_the_estimate_is_what_extraction_then_stores(tmp_path):
    for count in (20, 30):
        encode(tmp_path / f"{count}.mp4", panning(count))
    (tmp_path / "bad.mp4").touch()
    root, layers = locate(tmp_path), [FRAMES, flow_layer("dis", step=3)]
    settings = root / "store", FrameConfig(short_side=None), layers, FlowConfig(method="dis")
    before = estimate(root, files_of(root), *settings)
    assert (before.videos, before.frames) == (3, 50)
    assert not (tmp_path / "store").exists()
    extract_here(root, root / "store", "dis", step=3)
    stored = sum(file.stat().st_size for file in tmp_path.glob("store/*/shards/*"))
    assert before.bytes == pytest.approx(stored, rel=0.15)
    assert estimate(root, files_of(root), *settings).videos == 0
