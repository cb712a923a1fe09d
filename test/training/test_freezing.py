import pytest
import torch

from aqua_perception.training.freezing import FrozenDepthwiseConv


def compute_input_gradient(layer, x):
    (gradient,) = torch.autograd.grad(layer(x).square().sum(), x)
    return gradient


@pytest.mark.parametrize(("kernel_size", "stride"), [(3, 1), (5, 2)])
def test_frozen_depthwise_conv_has_input_gradient_of_conv2d(kernel_size, stride):
    torch.manual_seed(0)
    conv = torch.nn.Conv2d(4, 4, kernel_size, stride, kernel_size // 2, groups=4, bias=False)
    x = torch.randn(2, 4, 8, 8, requires_grad=True)
    expected_gradient = compute_input_gradient(conv, x)
    assert torch.allclose(compute_input_gradient(FrozenDepthwiseConv(conv), x), expected_gradient, atol=1e-5)
