"""RAFT's plumbing, on random weights: torchvision's network gives the expected field."""

import urllib.error

import numpy as np
import pytest
import torch
from torchvision.models.optical_flow import Raft_Large_Weights, raft_large, raft_small

from twostream import InputError, compute_flow
from twostream.flow.config import FlowConfig

RGB = np.random.default_rng(0).integers(0, 256, (2, 128, 136, 3), np.uint8)


def save(build, file):
    torch.manual_seed(0)
    network = build().eval()
    torch.save(network.state_dict(), file)
    return network


@pytest.mark.parametrize("build", [raft_small, raft_large])
def test_it_matches_torchvision(build, tmp_path):
    network = save(build, tmp_path / "raft.pth")
    images = torch.from_numpy(RGB).permute(0, 3, 1, 2)
    with torch.no_grad():
        expected = network(*Raft_Large_Weights.DEFAULT.transforms()(images[:1], images[1:]))[-1]
    fields = compute_flow(RGB, "raft", "cpu", weights=tmp_path / "raft.pth")
    np.testing.assert_allclose(fields, expected.permute(0, 2, 3, 1), atol=0.01)


def test_small_grey_and_repeated_frames(tmp_path):
    save(raft_small, tmp_path / "raft.pth")
    moving, still = compute_flow(RGB[[0, 1, 1], :9, :131, 0], "raft", weights=tmp_path / "raft.pth")
    assert moving.shape == (9, 131, 2)
    assert np.isfinite(moving).all()
    assert not still.any()


def test_identity_follows_the_content_of_the_weights(tmp_path):
    for name, content in {"a": b"1", "b": b"1", "c": b"2"}.items():
        (tmp_path / name).write_bytes(content)
    a, b, c = (FlowConfig(method="raft", weights=str(tmp_path / name)).identity() for name in "abc")
    assert a == b != c


@pytest.mark.parametrize(
    "write",
    [
        lambda file: None,
        lambda file: file.touch(),
        lambda file: file.write_text("<html>Not found</html>"),
        lambda file: torch.save({"layer.weight": torch.zeros(1)}, file),
        lambda file: torch.save(torch.zeros(1), file),
        lambda file: torch.save(torch.nn.Linear(1, 1), file),
    ],
    ids=["missing", "empty", "text", "another network", "a tensor", "a pickled object"],
)
def test_unusable_weights(write, tmp_path):
    write(tmp_path / "raft.pth")
    with pytest.raises(InputError, match=r"flow\.weights names .*raft\.pth, which is not a"):
        compute_flow(RGB, "raft", weights=tmp_path / "raft.pth")


def test_a_failed_download_points_to_the_setting(monkeypatch, tmp_path):
    def unreachable(*_, **__):
        raise urllib.error.URLError("no route")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr("torch.hub.download_url_to_file", unreachable)
    with pytest.raises(InputError, match=r"no route.*set flow\.weights"):
        compute_flow(RGB, "raft")
