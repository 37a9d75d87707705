"""The fused ops that only a GPU has. Here their CPU kernels are written in plain PyTorch, from the
ops' documentation, so these tests cover the importer's rows and no real GPU."""

import pytest
import torch
from torch.nn import functional

import opdiff

aten = torch.ops.aten
NOTHING = torch.zeros(1)


def attention(q, k, v, bias, is_causal, scale):
    scores = q.float() @ k.float().mT * (scale or q.shape[-1] ** -0.5) + (
        0 if bias is None else bias
    )
    if is_causal:
        scores = scores + torch.full(scores.shape[-2:], -torch.inf).triu(1)
    return scores.softmax(-1).to(q.dtype) @ v


def attention_gradients(incoming, *operands, **how):
    """Autograd is off inside a kernel, so the formulas are written out."""
    q, k, v = (x.float() for x in operands)
    scale = how["scale"] or q.shape[-1] ** -0.5
    weights = attention(q, k, torch.eye(k.shape[2]), **how)
    of_weights = incoming.float() @ v.mT
    of_scores = weights * (of_weights - (of_weights * weights).sum(-1, True))
    gradients = of_scores @ k * scale, of_scores.mT @ q * scale, weights.mT @ incoming.float()
    return [x.to(incoming.dtype) for x in gradients]


def install_attention(replace_kernel, error):
    def flash(q, k, v, dropout_p=0, is_causal=False, debug=False, scale=None):
        y = attention(q, k, v, None, is_causal, scale) * error
        return y, NOTHING + 0, NOTHING + 0, NOTHING + 0, 0, 0, NOTHING + 0, NOTHING + 0, NOTHING + 0

    def flash_backward(incoming, q, k, v, *rest, scale=None):
        return tuple(
            attention_gradients(incoming, q, k, v, bias=None, is_causal=rest[7], scale=scale)
        )

    def efficient(q, k, v, bias, keeps, dropout_p=0, is_causal=False, scale=None):
        return (
            attention(q, k, v, bias, is_causal, scale) * error,
            NOTHING + 0,
            NOTHING + 0,
            NOTHING + 0,
        )

    def efficient_backward(incoming, q, k, v, bias, *rest, scale=None):
        return *attention_gradients(
            incoming, q, k, v, bias=bias, is_causal=False, scale=scale
        ), None

    replace_kernel("_scaled_dot_product_flash_attention", flash)
    replace_kernel("_scaled_dot_product_flash_attention_backward", flash_backward)
    replace_kernel("_scaled_dot_product_efficient_attention", efficient)
    replace_kernel("_scaled_dot_product_efficient_attention_backward", efficient_backward)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("error", [1, 1.1])
def test_fused_attention(replace_kernel, dtype, error):
    install_attention(replace_kernel, error)
    operands = tuple(torch.randn(2, 2, 6, 8, dtype=dtype, requires_grad=True) for _ in range(3))
    bias = torch.randn(2, 2, 6, 6, dtype=dtype)
    for call in (
        lambda q, k, v: aten._scaled_dot_product_flash_attention(q, k, v, 0, True, scale=0.3)[0],
        lambda q, k, v: aten._scaled_dot_product_efficient_attention(q, k, v, bias, True)[0],
    ):
        report = opdiff.check(call, operands, loss=lambda y: y.float().sin().sum())
        assert (report.culprit and report.culprit.type) == (None if error == 1 else "Attention"), (
            report
        )
        assert report.data["not_judged"] == []


@pytest.mark.parametrize("unbiased", [True, False])
def test_cudnns_batch_norm_with_its_running_statistics(replace_kernel, unbiased):
    def batch_norm(x, weight, bias, mean, variance, training, share, epsilon):
        own_variance, own_mean = torch.var_mean(x, (0, 2), correction=0)
        mean.lerp_(own_mean, share)
        variance.lerp_(x.var((0, 2), correction=int(unbiased)), share)
        y = functional.batch_norm(x, own_mean, own_variance, weight, bias, eps=epsilon)
        return y, own_mean, (own_variance + epsilon).rsqrt(), torch.empty(0, dtype=torch.uint8)

    replace_kernel("cudnn_batch_norm", batch_norm)
    operands = torch.randn(4, 3, 5), *torch.rand(4, 3)
    report = opdiff.check(lambda *x: aten.cudnn_batch_norm(*x, True, 0.1, 1e-5)[0], operands)
    assert report.agrees == unbiased, report


@pytest.mark.parametrize("swaps", [False, True])
def test_the_fp8_product(replace_kernel, swaps):
    def product(
        a, b, of_rows, of_columns, bias=None, scale_result=None, out_dtype=None, fast=False
    ):
        scales = (of_rows * of_columns).T if swaps else of_rows * of_columns
        return (a.float() @ b.float() * scales).to(out_dtype)

    def function(x, weight):
        of_rows, of_columns = x.abs().amax(1, True) / 448, weight.abs().amax(1, True) / 448
        a, b = (x / of_rows).to(torch.float8_e4m3fn), (weight / of_columns).to(torch.float8_e4m3fn)
        return torch._scaled_mm(a, b.T, of_rows, of_columns.T, out_dtype=torch.bfloat16)

    replace_kernel("_scaled_mm", product)
    report = opdiff.check(function, (torch.randn(16, 32), torch.randn(16, 32)))
    assert (report.culprit and report.culprit.op) == ("scaled_mm" if swaps else None), report


def test_the_gpus_dropout_and_its_gradient():
    x = torch.randn(8, 8, requires_grad=True)
    report = opdiff.assert_agrees(lambda x: aten.native_dropout(x, 0.3, True)[0], x, loss=torch.sum)
    assert report.data["not_judged"] == []
