"""Time building flow samples from a store, against MMAction2 on the same flow as JPEG files.

    python -m benchmarks.loading STORE

It installs MMAction2 into `.venv-mmaction`, on top of this environment, and runs both there.
"""

import argparse
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.page import machine, publish, table
from twostream.datasets.catalog import Catalog
from twostream.datasets.sample import Sample
from twostream.exchange.rawframes_export import export_rawframes
from twostream.sampling.clip import ClipSource
from twostream.sampling.config import AugmentConfig, FlowInput, ViewsConfig
from twostream.sampling.snippets import read_snippets
from twostream.sampling.timing import usual_rate
from twostream.sampling.views import View, fixed_views, random_views
from twostream.storage import locate
from twostream.store.reader import Store, open_store

_ROOT = Path(__file__).resolve().parents[1]
_ENVIRONMENT = _ROOT / ".venv-mmaction"
_WHEELS = (
    *("mmaction2==1.2.0", "mmengine", "mmcv-lite==2.1.0", "addict", "yapf", "termcolor"),
    *("einops", "decord", "importlib_metadata", "zipp", "tomli"),
)
_VIDEOS, _ROUNDS = 12, 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", type=Path)
    store = parser.parse_args().store.resolve()
    if not find_spec("mmaction"):
        sys.exit(subprocess.call([_peer_python(), "-m", "benchmarks.loading", store], cwd=_ROOT))
    with tempfile.TemporaryDirectory() as scratch:
        publish("loading", loading_table(open_store(store), Path(scratch)), machine("mmaction2"))


def _peer_python() -> Path:
    python = _ENVIRONMENT / "bin" / "python"
    if not python.exists():
        venv.create(_ENVIRONMENT, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "--no-deps", *_WHEELS], check=True)
        (site,) = _ENVIRONMENT.glob("lib/*/site-packages")
        (site / "ours.pth").write_text(f"{sysconfig.get_path('purelib')}\n{_ROOT / 'platform'}\n")
    return python


def loading_table(store: Store, tree: Path) -> str:
    ids = store.ids[:: len(store.ids) // _VIDEOS]
    videos = tuple(Sample(id, store.named(id).content, (0,), id) for id in ids)
    catalog = Catalog(store.root, "", ("all",), False, videos, (), (), ())
    export_rawframes(store, store.flow_layer(), catalog, locate(tree), bound=20)
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    clips = ClipSource(store.root, {"forward": store.flow_layer()}, usual_rate(map(store.fps, ids)))
    test_views = fixed_views(ViewsConfig(positions=25, crops=5, flip=True))

    def ours(length: int, views: Callable[[], list[View]], at: int) -> object:
        return read_snippets(clips.clip(videos[at]), {"flow": FlowInput(length=length)}, views())

    rows = []
    for name, snippets, length in (
        ("A training sample of 1 x 10 fields", 1, 10),
        ("A training sample of 3 x 5 fields", 3, 5),
        ("25 x 10 test views of 5 fields", 25, 5),
    ):
        testing = snippets == 25
        views = (
            test_views.copy
            if testing
            else partial(random_views, rng, AugmentConfig(flip=True), snippets)
        )
        builders = _mmaction(tree, snippets, length, testing), partial(ours, length, views)
        rounds = range(1 if testing else _ROUNDS)
        theirs, own = np.median(
            [[_milliseconds(b, len(videos)) for b in builders] for _ in rounds], 0
        )
        rows.append([name, f"{theirs:.1f}", f"{own:.1f}", f"{theirs / own:.1f}x"])
    return table(["", "MMAction2, ms", "twostream, ms", "Speed"], rows)


def _mmaction(tree: Path, snippets: int, length: int, testing: bool) -> Callable[[int], object]:
    """Its TSN flow pipelines, less the first resize, which these frames do not need."""
    from mmaction.datasets import RawframeDataset
    from mmengine.registry import init_default_scope

    init_default_scope("mmaction")
    augment = [
        {"type": "RandomResizedCrop", "area_range": (0.33, 0.75)},
        {"type": "Resize", "scale": (224, 224), "keep_ratio": False},
        {"type": "Flip", "flip_ratio": 0.5},
    ]
    pipeline = [
        {"type": "SampleFrames", "clip_len": length, "num_clips": snippets, "test_mode": testing},
        {"type": "RawFrameDecode"},
        *([{"type": "TenCrop", "crop_size": 224}] if testing else augment),
        {"type": "FormatShape", "input_format": "NCHW"},
        {"type": "PackActionInputs"},
    ]
    return RawframeDataset(
        str(tree / "train_rawframes.txt"),
        pipeline,
        {"img": str(tree / "rawframes")},
        filename_tmpl="flow_{}_{:05d}.jpg",
        modality="Flow",
    ).__getitem__


def _milliseconds(build: Callable[[int], object], videos: int) -> float:
    began = time.process_time()
    for at in range(videos):
        build(at)
    return (time.process_time() - began) * 1000 / videos


if __name__ == "__main__":
    main()
