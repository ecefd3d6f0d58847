import copy
import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
import transformers
from torch import nn
from torch.testing import assert_close

from models.video_models import (
    FAMILIES,
    LENGTH,
    SIZE,
    described,
    features_of,
    pretrained,
    save_video_model,
)
from twostream.models.backbones.adaptation import WeightsMismatchError, load_adapted
from twostream.models.backbones.build import build_backbone
from twostream.models.stream_config import FlowStreamConfig, StreamConfig

TOLERANCE = {"rtol": 1e-4, "atol": 1e-4}


def random_frames(length, size):
    return np.random.default_rng(0).integers(0, 256, (length, size, size, 3), np.uint8)


@pytest.fixture(scope="module", params=FAMILIES)
def published(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return request.param, folder, *save_video_model(request.param, folder)


def library_features(family, model, processor, frames):
    options = {"do_resize": False, "do_center_crop": False, "return_tensors": "pt"}
    if family.startswith("videoprism"):
        options["do_normalize"] = transformers.VideoPrismProcessor.video_kwargs["do_normalize"]
    (pixels,) = processor([list(frames)], **options).values()
    match family:
        case "xclip":
            return model.get_video_features(pixels).pooler_output
        case "vjepa2":
            return model.get_vision_features(pixels).mean(1)
        case "videoprism":
            return model(pixels).last_hidden_state.mean(1)
        case "videoprism-with-text":
            return model.video_model.vision_model(pixels).last_hidden_state.mean(1)
    model.classifier = nn.Identity()
    return model(pixels).logits


@torch.no_grad()
def test_features_are_those_of_the_librarys_processor_and_model(published):
    family, folder, model, processor = published
    config, frames = described(f"transformers:{folder}"), random_frames(LENGTH, SIZE)
    backbone = pretrained(config)

    pooled = backbone.pool(features_of(backbone, config, frames))

    assert (config.size, config.length, config.spread) == (SIZE, LENGTH, True)
    assert_close(pooled, library_features(family, model, processor, frames), **TOLERANCE)
    assert pooled.shape == (1, backbone.width)


@torch.no_grad()
def test_a_saved_config_and_tensors_rebuild_the_network_without_its_folder(published, tmp_path):
    folder = shutil.copytree(published[1], tmp_path / "model")
    config, frames = described(folder), random_frames(LENGTH, SIZE)
    first = pretrained(config)
    shutil.rmtree(folder)

    again = build_backbone(StreamConfig.model_validate_json(config.model_dump_json()), False).eval()
    again.load_state_dict(first.state_dict())

    assert_close(features_of(again, config, frames), features_of(first, config, frames))
    assert str(tmp_path) not in json.dumps(config.architecture)


def test_every_tensor_is_used_and_checkpointing_keeps_its_gradient(published):
    config = described(published[1])
    plain = pretrained(config).train()
    checkpointed = copy.deepcopy(plain)
    checkpointed.use_gradient_checkpointing()

    def gradients(backbone):
        pooled = backbone.pool(features_of(backbone, config, random_frames(LENGTH, SIZE)))
        return torch.autograd.grad(pooled[:, ::2].square().sum(), list(backbone.parameters()))

    assert_close(gradients(checkpointed), gradients(plain))


def test_only_the_top_is_registered_after_the_blocks(published):
    config = described(published[1])
    backbone = pretrained(config)
    names = {parameter: name for name, parameter in backbone.named_parameters()}
    in_order, last_block = list(names.values()), backbone.blocks()[-1]
    top = in_order[max(in_order.index(names[p]) for p in last_block.parameters()) + 1 :]
    for parameter, name in names.items():
        parameter.requires_grad_(name in top)
    needs_gradient = []
    last_block.register_forward_pre_hook(lambda _, x: needs_gradient.append(x[0].requires_grad))

    features_of(backbone, config, random_frames(LENGTH, SIZE))

    assert len(backbone.blocks()) == 2
    assert needs_gradient == [False]


def test_position_embeddings_and_class_tokens_are_spared_weight_decay(published):
    family, folder, *_ = published
    counts = {"xclip": 3, "vjepa2": 0, "videomae": 0, "timesformer": 3, "vivit": 2}

    assert len(build_backbone(described(folder)).no_weight_decay()) == counts.get(family, 2)


@torch.no_grad()
def test_the_grid_changes_most_where_the_video_changes(published):
    config, frames = described(published[1]), random_frames(LENGTH, SIZE)
    backbone, changed = pretrained(config), frames.copy()
    changed[:, 8:16, 24:32] = 255

    before, after = (features_of(backbone, config, each) for each in (frames, changed))

    difference = (backbone.grid(after) - backbone.grid(before)).norm(dim=1)
    assert difference.shape == (1, 4, 4)
    assert divmod(difference.argmax().item(), 4) == (1, 3)
    assert backbone.tokens(after).shape[::2] == (1, backbone.token_width)


@torch.no_grad()
def test_change_pooling_keeps_the_samples_of_a_batch_apart(published):
    backbone = pretrained(described(published[1], pooling="change"))
    clips = torch.randn(2, 3, LENGTH, SIZE, SIZE)

    together, alone = (backbone.pool(backbone.features(each)) for each in (clips, clips[1:]))

    assert together.shape == (2, backbone.width)
    assert_close(together[1:], alone, **TOLERANCE)


@torch.no_grad()
def test_a_video_model_takes_raw_flow_with_its_first_filter_averaged(published):
    rgb, flow = (pretrained(described(published[1], c)) for c in (StreamConfig, FlowStreamConfig))
    grey = torch.randn(1, 1, LENGTH, SIZE, SIZE)

    from_flow = flow.features(1.5 * grey.expand(-1, 2, -1, -1, -1))

    assert_close(from_flow, rgb.features(grey.expand(-1, 3, -1, -1, -1)), **TOLERANCE)


def test_a_checkpoint_that_lacks_a_tensor_is_refused(tmp_path):
    save_video_model("xclip", tmp_path)
    weights = safetensors.torch.load((tmp_path / "model.safetensors").read_bytes())
    del weights["mit.position_embedding"]
    safetensors.torch.save_file(weights, tmp_path / "model.safetensors")

    with pytest.raises(WeightsMismatchError, match=r"lack mit\.position_embedding"):
        pretrained(described(tmp_path))


@torch.no_grad()
@pytest.mark.parametrize(
    ("name", "classifier", "length", "size", "side"),
    [
        ("r2plus1d_18", "fc", 4, 32, 2),
        ("swin3d_t", "head", 2, 64, 2),
        pytest.param("r3d_18", "fc", 4, 32, 2, marks=pytest.mark.slow),
        pytest.param("mc3_18", "fc", 4, 32, 2, marks=pytest.mark.slow),
        pytest.param("s3d", "classifier", 24, 224, 7, marks=pytest.mark.slow),
        pytest.param("mvit_v2_s", "head", 16, 224, 7, marks=pytest.mark.slow),
    ],
)
def test_torchvisions_features_are_its_own(monkeypatch, name, classifier, length, size, side):
    model, frames = torchvision.models.get_model(name).eval(), random_frames(length, size)
    weights = torchvision.models.get_model_weights(name).DEFAULT
    monkeypatch.setattr(type(weights), "get_state_dict", lambda *_, **__: model.state_dict())
    config = described(f"torchvision:{name}", size=size, length=length)
    backbone = pretrained(config)

    features = features_of(backbone, config, frames)

    setattr(model, classifier, nn.Identity())
    preprocess = weights.transforms(crop_size=(size, size), resize_size=(size, size))
    expected = model(preprocess(torch.tensor(frames).permute(0, 3, 1, 2)[None]))
    assert_close(backbone.pool(features), expected, rtol=1e-4, atol=1e-4 * expected.std())
    assert backbone.grid(features).shape == (1, backbone.token_width, side, side)
    assert backbone.tokens(features).shape[::2] == (1, backbone.token_width)


def test_a_torchvision_file_serves_a_flow_stream():
    weights = torchvision.models.get_model("mc3_18").state_dict()
    backbone = build_backbone(described("torchvision:mc3_18", FlowStreamConfig))

    load_adapted(backbone, backbone.own_names(weights), backbone.takes_flow)

    mean = weights["stem.0.weight"].mean(1)
    assert_close(backbone.net.stem[0].weight, torch.stack([mean, mean], dim=1))


@torch.no_grad()
@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("test_vit", 160),
        pytest.param("vit_small_patch14_dinov2.lvd142m", 224, marks=pytest.mark.slow),
        pytest.param("vit_base_patch32_clip_224", 224, marks=pytest.mark.slow),
    ],
)
def test_a_spread_image_model_averages_timms_features_of_each_frame(name, size):
    is_real = "." in name
    model = timm.create_model(name, pretrained=is_real, num_classes=0, img_size=size).eval()
    config, frames = described(name, size=size, length=3, spread=True), random_frames(3, size)
    backbone = pretrained(config) if is_real else build_backbone(config).eval()
    if not is_real:
        backbone.load_state_dict(backbone.own_names(model.state_dict()))

    pooled = backbone.pool(features_of(backbone, config, frames))

    colours = {each: model.pretrained_cfg[each] for each in ("mean", "std")}
    preprocess = timm.data.create_transform(size, crop_pct=1, **colours)
    images = [preprocess(torchvision.transforms.functional.to_pil_image(f)) for f in frames]
    assert_close(pooled, model(torch.stack(images)).mean(0, keepdim=True), **TOLERANCE)


@pytest.mark.slow
@torch.no_grad()
@pytest.mark.parametrize(
    ("family", "name", "processor", "length"),
    [
        ("xclip", "microsoft/xclip-base-patch32", "VideoMAEImageProcessor", 8),
        ("vjepa2", "facebook/vjepa2-vitl-fpc64-256", "VJEPA2VideoProcessor", 2),
    ],
)
def test_real_weights_give_the_librarys_features(family, name, processor, length):
    config = described(f"transformers:{name}", length=length)
    backbone, frames = pretrained(config), random_frames(length, config.size)

    pooled = backbone.pool(features_of(backbone, config, frames))

    model = transformers.AutoModel.from_pretrained(name).eval()
    processor = getattr(transformers, processor).from_pretrained(name)
    assert_close(pooled, library_features(family, model, processor, frames), rtol=1e-3, atol=1e-3)
