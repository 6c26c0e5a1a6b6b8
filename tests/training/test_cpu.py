import pytest
import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import nn
from torch.nn import functional as F

from gateseg.training.cpu.winograd import WinogradConv, use_winograd, winograd
from gateseg.training.muon import orthogonalise


@pytest.mark.parametrize("size", [(12, 12), (8, 20), (7, 10), (1, 3)])
def test_winograd_gives_a_convolutions_values_and_gradients(size):
    torch.manual_seed(0)
    features, weight = torch.randn(2, 5, *size, requires_grad=True), torch.randn(7, 5, 3, 3, requires_grad=True)
    ours, direct = winograd(features, weight), F.conv2d(features, weight, padding=1)
    upstream = torch.randn_like(direct)
    results = [(output, *torch.autograd.grad(output, (features, weight), upstream)) for output in (ours, direct)]
    torch.testing.assert_close(*results, atol=1e-3, rtol=0)


def test_only_plain_wide_3x3_convolutions_are_converted():
    others = [{"stride": 2}, {"dilation": 2}, {"groups": 2}, {"bias": True}, {"padding": 0}, {"in_channels": 16}]
    plain = {"in_channels": 64, "out_channels": 8, "kernel_size": 3, "padding": 1, "bias": False}
    layers = nn.ModuleList(nn.Conv2d(**plain | change) for change in [{}, *others])
    use_winograd(layers)
    assert [isinstance(layer, WinogradConv) for layer in layers] == [True] + [False] * len(others)


@pytest.mark.parametrize("rank", [2, 32])
def test_a_wide_update_is_orthogonalised_as_timm_does(rank):
    torch.manual_seed(0)
    update = torch.randn(32, rank) @ torch.randn(rank, 288)
    expected = zeropower_via_newtonschulz(update.clone(), 5, [(3.4445, -4.7750, 2.0315)], dtype=torch.float32)
    torch.testing.assert_close(orthogonalise(update, torch.float32), expected, atol=1e-3, rtol=0)
