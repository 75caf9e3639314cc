import pytest
import torch
from torch.nn.functional import conv2d, max_pool2d

from fedmdmn.models.encoders import winograd
from fedmdmn.models.encoders.winograd import PooledConv5


@pytest.fixture
def calls(monkeypatch):
    made, real = [], winograd.convolve_and_pool
    monkeypatch.setattr(winograd, "convolve_and_pool", lambda *all: made.append(1) or real(*all))
    return made


def plainly(x, weight, bias, padding=0):
    return max_pool2d(conv2d(x, weight, bias, padding=padding), 2, ceil_mode=True)


@pytest.mark.parametrize(
    ("size", "padding", "tiled"),
    [((12, 12), 0, True), ((14, 16), 0, True), ((8, 12), 2, True), ((7, 8), 2, False)],
)
def test_outputs_and_gradients_are_those_of_the_direct_sum(calls, size, padding, tiled):
    torch.manual_seed(0)
    layer, x = PooledConv5(16, 5, padding), torch.randn(16, 16, *size, requires_grad=True)
    leaves = x, layer.weight, layer.bias
    found, direct = layer(x), plainly(*(leaf.double() for leaf in leaves), padding)
    pull = torch.randn_like(found)
    ours, true = ([y, *torch.autograd.grad((y * pull).sum(), leaves)] for y in (found, direct))
    assert bool(calls) == tiled
    for one, other in zip(ours, true, strict=True):
        assert (one - other).abs().max() < 2e-4 * other.std()


def test_scoring_half_precision_and_shapes_that_would_not_gain_take_the_direct_sum(calls):
    layer, x = PooledConv5(16, 5, 0), torch.randn(16, 16, 12, 12)
    layer(x[:2]), layer(x[..., :10, :10]), layer(x.repeat(1, 1, 2, 2))
    PooledConv5(3, 5, 0)(x[:, :3])
    with torch.autocast("cpu", torch.bfloat16):
        assert layer(x).dtype == torch.bfloat16
    assert torch.equal(layer.eval()(x), plainly(x, layer.weight, layer.bias))
    layer.train().double()(x.double())
    assert not calls


def test_it_trains_though_it_was_first_called_for_inference():
    x, weight = torch.ones(1, 1, 8, 8), torch.zeros(1, 1, 5, 5, requires_grad=True)
    winograd._transforms.cache_clear()
    with torch.inference_mode():
        winograd.convolve_and_pool(x, weight, 0)
    winograd.convolve_and_pool(x, weight, 0).sum().backward()
    torch.testing.assert_close(weight.grad, torch.full_like(weight, 4), atol=1e-3, rtol=0)
