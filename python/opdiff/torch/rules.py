"""Ops that PyTorch's ONNX exporter lacks or gets wrong, in terms of ops that it has."""

import math
from functools import partial
from typing import Any

import torch
from torch._decomp import decomposition_table

aten = torch.ops.aten


def spread_back(
    gradient: Any, weight: Any, shape: Any, window: tuple[Any, Any, Any], groups: int
) -> Any:
    """The gradient of a convolution's input, which has that shape."""
    stride, padding, dilation = window
    # The last positions of the input may lie in no window.
    unreached = [
        size
        + 2 * padding[axis]
        - dilation[axis] * (weight.shape[2 + axis] - 1)
        - 1
        - (gradient.shape[2 + axis] - 1) * stride[axis]
        for axis, size in enumerate(shape[2:])
    ]
    return aten.convolution(
        gradient, weight, None, stride, padding, dilation, True, unreached, groups
    )


def filter_gradient(
    gradient: Any, x: Any, weight: Any, window: tuple[Any, Any, Any], groups: int
) -> Any:
    """A convolution of the input by the gradient, with the batch in the channels' place."""
    stride, padding, dilation = window
    batch, _, *sizes = x.shape
    images = (
        x.reshape(batch, groups, -1, *sizes).transpose(0, 2).reshape(-1, groups * batch, *sizes)
    )
    filters = gradient.transpose(0, 1)
    no_extra = [0] * len(sizes)
    sums = aten.convolution(
        images, filters, None, dilation, padding, stride, False, no_extra, groups
    )
    return sums.transpose(0, 1)[(..., *map(slice, weight.shape[2:]))]


def for_each_axis(values: Any, axes: int) -> list[int]:
    return list(values) * (axes // len(values))


def convolution_backward(gradient: Any, x: Any, weight: Any, _bias: Any, *settings: Any) -> Any:
    *steps, transposed, _, groups, wanted = settings
    axes = x.dim() - 2
    stride, padding, dilation = (for_each_axis(step, axes) for step in steps)
    window = (stride, padding, dilation)
    of_input = of_weight = of_bias = None
    if wanted[0] and transposed:
        of_input = aten.convolution(gradient, weight, None, *window, False, [0] * axes, groups)
        of_input = of_input[(..., *map(slice, x.shape[2:]))]
    elif wanted[0]:
        of_input = spread_back(gradient, weight, x.shape, window, groups)
    if wanted[1]:
        result, source = (x, gradient) if transposed else (gradient, x)
        of_weight = filter_gradient(result, source, weight, window, groups)
    if wanted[2]:
        of_bias = gradient.sum([0, *range(2, gradient.dim())])
    return of_input, of_weight, of_bias


def average_pool_backward(gradient: Any, x: Any, kernel: Any, stride: Any, *settings: Any) -> Any:
    padding, ceil_mode, counts_padding, divisor = settings
    if ceil_mode or x.dim() != 4 or (any(padding) and not counts_padding):
        return NotImplemented
    kernel = for_each_axis(kernel, 2)
    window = (for_each_axis(stride or kernel, 2), for_each_axis(padding, 2), [1, 1])
    ones = gradient.new_ones((x.shape[1], 1, *kernel))
    return spread_back(gradient / (divisor or math.prod(kernel)), ones, x.shape, window, x.shape[1])


def max_pool_backward(gradient: Any, x: Any, *settings: Any) -> Any:
    places = settings[-1].flatten(-2)
    return (
        torch.zeros_like(x).flatten(-2).scatter_add(-1, places, gradient.flatten(-2)).view(x.shape)
    )


def resize_backward(resize: Any, gradient: Any, after: Any, before: Any, *settings: Any) -> Any:
    """Resizing is linear along each axis, so it gives its own matrix from an identity."""
    has_corners = resize is not aten.upsample_nearest2d
    corners, scales = settings[:has_corners], (*settings[has_corners:], None, None)
    wide = gradient.to(torch.promote_types(gradient.dtype, torch.float32))

    def matrix(axis: int) -> Any:
        size = before[2 + axis]
        identity = torch.eye(size, dtype=wide.dtype, device=wide.device)[None, None]
        return resize(identity, [after[axis], size], *corners, scales[axis], None)[0, 0]

    return (matrix(0).T @ wide @ matrix(1)).to(gradient.dtype)


def standardised(x: Any, axes: list[int], epsilon: float) -> Any:
    """In FP32, as in a fused kernel."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    centred = wide - wide.mean(axes, keepdim=True)
    return centred * ((centred * centred).mean(axes, keepdim=True) + epsilon).rsqrt()


def scaled_like(x: Any, y: Any, weight: Any, bias: Any) -> Any:
    per_channel = (-1, *[1] * (x.dim() - 2))
    y = y if weight is None else y * weight.view(per_channel)
    return (y if bias is None else y + bias.view(per_channel)).to(x.dtype)


def batch_norm(x: Any, weight: Any, bias: Any, *settings: Any) -> Any:
    """Only its first result is read: the running statistics are no output of a capture."""
    *running, training, _, epsilon = settings
    if not training:
        return NotImplemented
    y = standardised(x, [0, *range(2, x.dim())], epsilon)
    unread = [y.new_zeros(x.shape[1]) for _ in range(2)]
    return scaled_like(x, y, weight, bias), *unread, *(each.clone() for each in running)


def instance_norm(x: Any, weight: Any, bias: Any, *settings: Any) -> Any:
    mean, variance, uses_own_statistics, momentum, epsilon, _ = settings
    if not uses_own_statistics:
        fixed = aten._native_batch_norm_legit_no_training
        return fixed(x, weight, bias, mean, variance, momentum, epsilon)[0]
    return scaled_like(x, standardised(x, list(range(2, x.dim())), epsilon), weight, bias)


def group_norm(
    x: Any, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Any:
    y = standardised(x.reshape(x.shape[0], groups, -1), [2], eps)
    return scaled_like(x, y.reshape(x.shape), weight, bias)


# The exporter would use the running statistics even in training. And PyTorch's own backward rules
# multiply by 1/n, whose rounding leaves a gradient that should cancel at 1e-8, even in FP64.
NORM_RULES = {
    aten._native_batch_norm_legit_functional.default: batch_norm,
    aten._native_batch_norm_legit.no_stats: batch_norm,
    aten.instance_norm.default: instance_norm,
    aten.group_norm.default: group_norm,
}
# A backward op reads these ops' further results, for which the exporter has only placeholders.
SAVING = ("nll_loss_forward", "nll_loss2d_forward", "log_sigmoid_forward")
BACKWARD_RULES = {
    op: rule
    for op, rule in decomposition_table.items()
    if "backward" in str(op) or any(name in str(op) for name in SAVING)
} | {
    aten.convolution_backward.default: convolution_backward,
    aten.avg_pool2d_backward.default: average_pool_backward,
    aten.max_pool2d_with_indices_backward.default: max_pool_backward,
    aten.upsample_bilinear2d_backward.default: partial(resize_backward, aten.upsample_bilinear2d),
    aten.upsample_nearest2d_backward.default: partial(resize_backward, aten.upsample_nearest2d),
}
