import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import opdiff


def function_of(forward, backward):
    class Custom(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return forward(x)

        @staticmethod
        def backward(ctx, incoming):
            return backward(*ctx.saved_tensors, incoming)

    return Custom.apply


class Net(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.first, self.second, self.function = nn.Linear(8, 32), nn.Linear(16, 4), function

    def forward(self, x):
        gate, rest = self.first(x).chunk(2, -1)
        return self.second(self.function(gate) * rest)


def checked(function, dtype=torch.float32, **options):
    x = torch.randn(12, 8, dtype=dtype)
    return opdiff.check(Net(function).to(dtype), x, loss=lambda y: y.square().mean(), **options)


SOUND = {
    "a cube": (lambda x: x**3, lambda x, g: 3 * x * x * g),
    "a softmax": (
        lambda x: x.softmax(-1),
        lambda x, g: x.softmax(-1) * (g - (g * x.softmax(-1)).sum(-1, True)),
    ),
    "in place": (lambda x: x.clone().mul_(x).add_(1), lambda x, g: g.mul(x).mul_(2)),
    "a kink at many zeros": (lambda x: x.relu().abs(), lambda x, g: g * (x >= 0)),
}
WRONG = {
    "a factor of 1.05": (lambda x: x**3, lambda x, g: 3.15 * x * x * g),
    "no mask": (lambda x: x.relu(), lambda x, g: g),
    "no gradient": (lambda x: x.sin(), lambda x, g: None),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", [*SOUND, *WRONG])
def test_a_backward_is_held_to_the_derivative_in_fp64(name, dtype):
    report = checked(function_of(*(SOUND | WRONG)[name]), dtype)
    assert (report.culprit and report.culprit.cause) == (
        "wrong-gradient" if name in WRONG else None
    )
    assert report.data["not_judged"] == []


def test_a_wrong_backward_is_found_under_checkpointing_and_in_an_emulation():
    wrong, sound = (function_of(*x) for x in (WRONG["no mask"], SOUND["a cube"]))
    for reentrant in (False, True):

        def train(x, function, reentrant=reentrant):
            checkpoint(Net(function), x, use_reentrant=reentrant).sum().backward()

        x = torch.randn(4, 8, requires_grad=True)
        assert opdiff.check(train, (x, wrong)).culprit.cause == "wrong-gradient"
        assert opdiff.check(train, (x, sound)).agrees
    assert checked(wrong, precision="fp16").culprit.cause == "wrong-gradient"


def test_a_straight_through_estimator_is_a_note():
    def quantised(x):
        scale = x.abs().max() / 7
        return (x / scale).round() * scale

    report = checked(function_of(quantised, lambda x, g: g))
    assert report.agrees
    assert "straight-through" in report.text


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("factor", [2, 2.5])
def test_a_forward_outside_pytorch_is_differentiated_by_differences(factor, dtype):
    function = function_of(
        lambda x: torch.from_numpy(x.detach().numpy() ** 2), lambda x, g: factor * x * g
    )
    report = checked(function, dtype)
    assert (report.culprit and report.culprit.cause) == (None if factor == 2 else "wrong-gradient")
    assert report.data["not_judged"] == []


@pytest.mark.parametrize("sign", [1, -1])
def test_the_backward_of_a_library_op(sign):
    @torch.library.custom_op(f"opdiff_tests::sine_{sign + 1}", mutates_args=())
    def sine(x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(np.sin(x.detach().numpy()))

    def keep_operand(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    sine.register_autograd(
        lambda ctx, g: sign * g * ctx.saved_tensors[0].cos(), setup_context=keep_operand
    )
    report = checked(sine)
    assert (report.culprit and report.culprit.cause) == (None if sign == 1 else "wrong-gradient")


def test_a_forward_that_does_not_run_in_fp64_is_listed():
    function = function_of(
        lambda x: torch.from_numpy(x.detach().numpy().astype("f") ** 2), lambda x, g: 2 * x * g
    )
    report = checked(function)
    assert report.agrees
    assert [kind["type"] for kind in report.data["unsupported"]] == ["CustomBackward"]


@pytest.mark.parametrize("is_shared", [False, True])
def test_overwriting_a_gradient_is_a_fault_only_if_another_node_needs_it(is_shared):
    def doubled_behind_pytorchs_back(x, incoming):
        incoming.numpy()[...] *= 2
        return incoming

    double = function_of(lambda x: 2 * x, doubled_behind_pytorchs_back)

    def function(x):
        y = x.sin()
        return y + double(y.cos()) if is_shared else torch.cat([y, double(y.cos())], -1)[:, ::2]

    report = checked(function)
    assert report.agrees != is_shared, report
    assert ("SinBackward0 still needs" in " ".join(report.text.split())) == is_shared
