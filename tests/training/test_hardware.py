"""Mixed precision on a CPU gives float32's gradients, by whichever path."""

import pytest
import torch
from torch import nn

from twostream.models.backbones.checkpointing import recompute_in_backward
from twostream.training.hardware import autocast

CPU = torch.device("cpu")


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (5, 1), (7, 2)])
def test_depthwise_gradients(kernel, stride):
    torch.manual_seed(0)
    layer = nn.Conv2d(32, 32, kernel, stride, kernel // 2, groups=32)
    maps = torch.randn(4, 32, 14, 14).to(memory_format=torch.channels_last).requires_grad_()

    def gradients(dtype):
        with autocast(dtype, CPU):
            output = layer(maps)
        assert output.dtype == dtype
        return torch.autograd.grad(output.float().square().sum(), [maps, *layer.parameters()])

    for mixed, exact in zip(gradients(torch.bfloat16), gradients(torch.float32), strict=True):
        assert (mixed - exact).norm() < 0.02 * exact.norm()


def test_a_checkpointed_block_is_computed_again_in_the_same_way():
    layer, maps = nn.Conv2d(8, 8, 3, stride=2, groups=8), torch.randn(2, 8, 9, 9)

    def gradient():
        with autocast(torch.bfloat16, CPU):
            output = layer(maps)
        return torch.autograd.grad(output.float().square().sum(), layer.weight)[0]

    plain = gradient()
    recompute_in_backward(layer)
    assert gradient().equal(plain)


def test_a_strided_depthwise_layer_learns_in_float32():
    layer, kept = nn.Conv2d(8, 8, 3, stride=2, groups=8), set()
    with (
        torch.autograd.graph.saved_tensors_hooks(lambda t: kept.add(t.dtype), lambda t: t),
        autocast(torch.bfloat16, CPU),
    ):
        layer(torch.randn(2, 8, 9, 9).bfloat16())
    assert kept == {torch.float32}


@pytest.mark.parametrize(
    "options",
    [{}, {"attn_mask": None, "dropout_p": 0.0}, {"is_causal": True}, {"attn_mask": torch.eye(9)}],
)
def test_attention_gradients(options):
    torch.manual_seed(0)
    inputs = [torch.randn(2, 3, 9, 16, requires_grad=True) for _ in "qkv"]

    def gradients(dtype):
        with autocast(dtype, CPU):
            output = nn.functional.scaled_dot_product_attention(*inputs, **options)
        return torch.autograd.grad(output.float().square().sum(), inputs)

    for mixed, exact in zip(gradients(torch.bfloat16), gradients(torch.float32), strict=True):
        assert (mixed - exact).norm() < 0.03 * exact.norm()
