import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torchvision
from huggingface_hub import constants

from twostream.errors import InputError
from twostream.models.backbones.hub import describe
from twostream.models.stream_config import StreamConfig

COMMIT = "ab" * 20
CONFIG = {"model_type": "timesformer", "image_size": 96, "num_frames": 6}
FILES = {
    "config.json": CONFIG,
    "preprocessor_config.json": {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.5, 0.5, 0.25]},
}


def settings_of(backbone, **settings):
    return describe(StreamConfig(backbone=str(backbone), **settings), "model.rgb")


def folder_with(folder, config):
    (folder / "config.json").write_text(json.dumps(config))
    return folder


class Hub(BaseHTTPRequestHandler):
    """Serves one model, lab/video."""

    def do_HEAD(self):
        self.server.requests += 1
        is_known, name = self.path.startswith("/lab/video/"), self.path.rpartition("/")[2]
        body = json.dumps(FILES.get(name)).encode()
        self.send_response(200 if is_known and name in FILES else 404)
        if not is_known or name not in FILES:
            self.send_header("X-Error-Code", "EntryNotFound" if is_known else "RepoNotFound")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


def point_the_client_at(port, monkeypatch, cache):
    url = f"http://127.0.0.1:{port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url)
    monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{port}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests = 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        point_the_client_at(server.server_port, monkeypatch, tmp_path)
        yield server
        server.shutdown()


def test_a_hub_model_is_described_once_and_then_from_the_cache(hub):
    colours = {"mean": [0.1, 0.2, 0.3], "std": [0.5, 0.5, 0.25]}
    architecture = {"config": CONFIG, "revision": COMMIT} | colours
    expected = {"size": 96, "length": 6, "spread": True, "architecture": architecture}

    assert settings_of("transformers:lab/video") == expected
    hub.requests = 0
    assert settings_of("transformers:lab/video") == expected
    assert hub.requests == 0


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        ("transformers:lab/vidoe", "has no such model"),
        ("transformers:./no/such/folder", "no such folder"),
        ("transformers:", "not a model's name"),
        ("torchvision:r3d18", "did you mean 'r3d_18'"),
        ("torchvision:resnet18", "video models are r3d_18"),
    ],
)
def test_a_wrong_name_is_refused(hub, backbone, message):
    with pytest.raises(InputError, match=f"model.rgb.backbone={backbone}: .*{message}"):
        settings_of(backbone)

    assert hub.requests <= 1


def test_no_network_is_named_as_the_cause(monkeypatch, tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        point_the_client_at(not_listening.getsockname()[1], monkeypatch, tmp_path)

        with pytest.raises(InputError, match="Hub cannot be reached"):
            settings_of("transformers:lab/video")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "bert"}, "is a bert model, not a video model"),
        ({"model_type": "vit"}, "image models are named as in timm"),
        ({"model_type": "own", "auto_map": {"AutoModel": "own.Net"}}, "code of its own"),
        (CONFIG | {"auto_map": {"AutoModel": "own.Net"}}, "code of its own"),
        ({"architecture": "resnet18"}, "names no model_type"),
        ([1, 2], "not a JSON object"),
    ],
)
def test_a_model_that_cannot_be_used_is_refused(tmp_path, config, message):
    with pytest.raises(InputError, match=message):
        settings_of(folder_with(tmp_path, config))


def test_the_recipes_own_settings_stay_if_the_model_can_take_them(tmp_path):
    flexible = settings_of(folder_with(tmp_path, {"model_type": "vjepa2"}), length=16, spread=False)
    assert flexible.keys() == {"architecture", "size"}

    with pytest.raises(InputError, match=r"made for model\.rgb\.length=6, not 16"):
        settings_of(folder_with(tmp_path, CONFIG), length=16)


def test_a_folder_is_known_by_its_weights_and_not_by_its_place(tmp_path):
    def architecture(name, weights):
        (folder := tmp_path / name).mkdir()
        (folder / "model.safetensors").write_bytes(weights)
        folder_with(folder, CONFIG | {"_name_or_path": str(folder)})
        return settings_of(folder)["architecture"]

    assert architecture("a", b"1") == architecture("b", b"1") != architecture("c", b"2")


@pytest.mark.parametrize("name", torchvision.models.list_models(torchvision.models.video))
def test_torchvisions_inputs_are_those_of_its_weights(name):
    settings = settings_of(f"torchvision:{name}")

    architecture = settings["architecture"]
    preset = torchvision.models.get_model_weights(name)[architecture["revision"]].transforms()
    assert (architecture["mean"], architecture["std"]) == (preset.mean, preset.std)
    assert [settings["size"]] * 2 == preset.crop_size


@pytest.mark.parametrize("backbone", ["resnet18.a1_in1k", "cnn_m", "my_package.nets:MyNet"])
def test_other_backbones_have_nothing_to_describe(backbone):
    assert settings_of(backbone) == {}


def test_a_library_is_imported_only_for_the_backbone_that_needs_it(tmp_path):
    script = f"""
import sys
from twostream.models.backbones.hub import describe
from twostream.models.stream_config import StreamConfig
describe(StreamConfig(backbone={str(folder_with(tmp_path, CONFIG))!r}), "model.rgb")
assert "torch" not in sys.modules
import twostream.models.intake
from twostream.models.backbones.build import build_backbone
build_backbone(StreamConfig(backbone="grid"))
assert not {{"timm", "torchvision", "transformers"}} & sys.modules.keys()
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}

    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
