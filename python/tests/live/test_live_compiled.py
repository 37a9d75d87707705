import pytest
import torch
from helpers import line_of
from torch import nn

import opdiff


class Block(nn.Module):
    def __init__(self, slope):
        super().__init__()
        self.linear, self.slope = nn.Linear(8, 8), slope

    def forward(self, x):
        hidden = self.linear(x)
        hidden = nn.functional.leaky_relu(hidden, self.slope)
        return x + hidden.sin()


def model():
    return nn.Sequential(Block(0.1), Block(0.1), Block(0.3), Block(0.1))


def with_one_slope(graph, examples):
    """Takes the slope for a constant of the kernel."""
    for node in graph.graph.nodes:
        if node.target is nn.functional.leaky_relu:
            node.update_arg(1, 0.1)
    graph.recompile()
    return graph.forward


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def test_a_miscompiled_op_is_named_with_its_module_and_line():
    report = opdiff.check(torch.compile(model(), backend=with_one_slope), torch.randn(4, 8))
    assert (report.culprit.type, report.culprit.cause) == ("LeakyRelu", "wrong-result")
    assert report.culprit.source == opdiff.Source("2", __file__, line_of(Block, "leaky_relu"))
    assert "torch.compiler.disable" in report.text


def test_a_compiled_part_of_a_plain_function_is_judged():
    part = torch.compile(Block(0.3), backend=with_one_slope)
    assert opdiff.check(lambda x: part(x * 2).sum(1), torch.randn(4, 8)).culprit.type == "LeakyRelu"


def test_sound_compiled_gradients_agree():
    compiled = torch.compile(model(), backend="aot_eager")
    report = opdiff.assert_agrees(compiled, torch.randn(4, 8), loss=torch.sum)
    assert report.outputs[1].name == "gradient/0.linear.weight"


def test_a_fault_that_eager_mode_has_too_is_not_the_compilers():
    compiled = torch.compile(lambda x: (x * x).sqrt(), backend="aot_eager")
    culprit = opdiff.check(compiled, torch.full((4,), 300.0).half()).culprit
    assert (culprit.type, culprit.cause) == ("Mul", "overflow")


def test_compiled_dropout_is_no_agreement():
    report = opdiff.check(torch.compile(nn.Dropout(), backend="aot_eager"), torch.randn(4, 8))
    assert report.verdict == "incomplete"
