import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from twostream.models.config import ModelConfig
from twostream.models.features import Features, Widths
from twostream.models.fusion_specs import FUSIONS
from twostream.models.fusions.base import build_fusion

R, FLOW = torch.tensor([1.0, 2]), torch.tensor([5.0, -2])


def fusion_of(name, rgb=(2, 2), flow=(2, 2), **settings):
    torch.manual_seed(0)
    config = ModelConfig(fusion=name, **{"width": 2} | settings)
    return build_fusion(config, Widths(*rgb), Widths(*flow), classes=3).eval()


def features(pooled, token, positions, snippets=1):
    shape = 2, snippets
    return Features(None, torch.randn(*shape, pooled), torch.randn(*shape, positions, token))


def assign(layer, weight, bias):
    layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})


def test_weighted():
    fusion = fusion_of("weighted")
    assert fusion.rgb_weight() == 0.5

    fusion.log_weights.data = torch.tensor([math.log(3), 0])

    assert_close(fusion.join(R, FLOW, None, None), torch.tensor([2.0, 1]))
    assert fusion.rgb_weight() == pytest.approx(0.75)


def test_gated_has_a_gate_for_each_channel_that_sees_both_streams():
    fusion = fusion_of("gated")
    assign(fusion.gate, [[math.log(3), 0, 0, 0], [0, 0, 0, math.log(2)]], [0.0, 0])

    # The gates are 3 / (3 + 1) and 0.25 / (0.25 + 1).
    expected = torch.tensor([0.75 * 1 + 0.25 * 5, 0.2 * 2 + 0.8 * -2])
    assert_close(fusion.join(R, FLOW, None, None), expected)


def test_concat():
    fusion = fusion_of("concat")
    assign(fusion.hidden, [[1.0, 0, 2, 0], [0, 1, 0, 1]], [0.0, 1])

    # GELU(x) is x times the normal distribution's share below x: all of it at 11, 0.8413 at 1.
    assert_close(fusion.join(R, FLOW, None, None), torch.tensor([11, 0.841345]))


def torchs_attention(ours, query, tokens):
    width, token_width = ours.key.weight.shape
    attention = nn.MultiheadAttention(
        width, 4, kdim=token_width, vdim=token_width, batch_first=True
    )
    attention.load_state_dict(
        {
            "q_proj_weight": ours.query.weight,
            "k_proj_weight": ours.key.weight,
            "v_proj_weight": ours.value.weight,
            "in_proj_bias": F.pad(ours.query.bias, (0, 2 * width)),
            "out_proj.weight": ours.out.weight,
            "out_proj.bias": ours.out.bias,
        }
    )
    tokens = F.layer_norm(tokens[:, 0], [token_width])
    return attention(query, tokens, tokens)[0]


def test_cross_attention_is_torchs_attention_over_the_other_streams_tokens():
    fusion = fusion_of("cross_attention", rgb=(6, 5), flow=(9, 7), width=8)
    rgb, flow = features(6, 5, positions=10), features(9, 7, positions=4)
    r, f = fusion.project_rgb(rgb.pooled), fusion.project_flow(flow.pooled)

    r_informed = r + torchs_attention(fusion.rgb_asks, r, flow.tokens)
    f_informed = f + torchs_attention(fusion.flow_asks, f, rgb.tokens)

    assert_close(fusion(rgb, flow), fusion.head(torch.cat([r_informed, f_informed], -1))[:, 0])


@pytest.mark.parametrize("name", [name for name in FUSIONS if FUSIONS[name].learns_on == "train"])
def test_snippets_are_fused_one_by_one_and_their_logits_averaged(name):
    fusion = fusion_of(name, rgb=(6, 5), flow=(9, 7), width=8)
    streams = features(6, 5, 10, snippets=3), features(9, 7, 4, snippets=3)

    alone = [
        fusion(*(Features(None, s.pooled[:, [k]], s.tokens[:, [k]]) for s in streams))
        for k in range(3)
    ]

    assert_close(fusion(*streams), sum(alone) / 3)


@pytest.mark.parametrize("name", ["concat", "cross_attention"])
def test_without_the_projection_streams_of_two_widths_can_still_be_joined(name):
    fusion = fusion_of(name, rgb=(6, 5), flow=(9, 7), width=None)

    assert fusion(features(6, 5, 10), features(9, 7, 4)).shape == (2, 3)
    assert not list(fusion.project_rgb.parameters())
