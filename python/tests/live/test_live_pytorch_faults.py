"""The proofs of the faults in PyTorch's CPU kernels that the manual lists. Each test takes the
right value from arithmetic, and fails once PyTorch has mended its kernel."""

import math

import torch
from torch.nn import functional

import opdiff


def test_the_matrix_exponential_in_16_bits():
    # The exponential of a diagonal matrix is that of its entries.
    x = torch.tensor([[0.25, 0.0], [0.0, 0.5]]).half()
    assert not abs(torch.linalg.matrix_exp(x)[0, 0].item() - math.exp(0.25)) < 0.1
    assert opdiff.check(torch.linalg.matrix_exp, x).culprit.cause == "wrong-result"


def test_the_soft_margin_loss_overflows_inside():
    # log(1 + exp(12)) is 12.000006.
    inputs = torch.tensor([-12.0]).half(), torch.ones(1).half()
    assert functional.soft_margin_loss(*inputs).isinf()
    assert opdiff.check(functional.soft_margin_loss, inputs).culprit.op == "soft_margin_loss"


def test_grid_sampling_finds_its_pixels_in_16_bits():
    # 2**-9 is exact in BF16, and lies one pixel right of the middle of 1,025.
    image = (torch.arange(1025) == 513).bfloat16().reshape(1, 1, 1, -1)
    grid = torch.tensor([2.0**-9, 0]).bfloat16().reshape(1, 1, 1, 2)

    def sample(image, grid):
        return functional.grid_sample(image, grid, align_corners=True)

    assert (sample(image.float(), grid.float()).item(), sample(image, grid).item()) == (1, 0)
    assert opdiff.check(sample, (image, grid)).culprit.cause == "wrong-result"


def test_a_layer_norms_bias_gradient_is_summed_in_16_bits():
    # Each bias gets the sum of its column of `weights`, in which runs of rows are equal.
    torch.manual_seed(0)
    norm, x = torch.nn.LayerNorm(64), torch.randn(8, 36, 64).bfloat16()
    weights = torch.randn(8, 1, 64).bfloat16()
    (norm(x) * weights).sum().backward()
    exact = 36 * weights.double().sum((0, 1))
    assert (norm.bias.grad - exact).norm() > 0.01 * exact.norm()
    report = opdiff.check(norm, x, loss=lambda y: (y * weights).sum())
    assert report.agrees and "16-bit accumulator" in " ".join(report.text.split()), report
