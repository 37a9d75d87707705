import pytest
import torch
import transformers
from helpers import line_of
from torch import nn

import opdiff

WIDTH, HEADS, LAYERS = 32, 4, 3


class Layer(nn.Module):
    """A Llama layer as someone else might write it: fused weights, and attention by hand."""

    def __init__(self, theirs, slip):
        super().__init__()
        attention, mlp = theirs.self_attn, theirs.mlp
        self.slip = slip
        self.gains = nn.Parameter(
            torch.stack([theirs.input_layernorm.weight, theirs.post_attention_layernorm.weight])
        )
        self.qkv = nn.Parameter(
            torch.cat([x.weight for x in (attention.q_proj, attention.k_proj, attention.v_proj)]).T
        )
        self.out = nn.Parameter(
            attention.o_proj.weight.data if slip == "transposed" else attention.o_proj.weight.T
        )
        self.up = nn.Parameter(torch.cat([mlp.gate_proj.weight, mlp.up_proj.weight]).T)
        self.down = nn.Parameter(mlp.down_proj.weight.T)

    def norm(self, x, gain):
        epsilon = 1e-5 if self.slip == "epsilon" else 1e-6
        return gain * x / ((x * x).sum(-1, keepdim=True) / WIDTH + epsilon).sqrt()

    def rotate(self, x, angles):
        a, b = (x[..., ::2], x[..., 1::2]) if self.slip == "rope" else x.chunk(2, -1)
        cos, sin = angles.cos(), angles.sin()
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    def forward(self, x, angles):
        q, k, v = (
            (self.norm(x, self.gains[0]) @ self.qkv)
            .unflatten(-1, (3, HEADS, -1))
            .permute(2, 0, 3, 1, 4)
        )
        scores = self.rotate(q, angles) @ self.rotate(k, angles).mT / (WIDTH // HEADS) ** 0.5
        weights = (scores + torch.full(scores.shape[-2:], -torch.inf).triu(1)).softmax(-1)
        x = x + (weights @ v).transpose(1, 2).flatten(2) @ self.out
        gate, rest = (self.norm(x, self.gains[1]) @ self.up).chunk(2, -1)
        gate = nn.functional.gelu(gate, approximate="tanh" if self.slip == "gelu" else "none")
        return x + (gate * rest) @ self.down


class Port(nn.Module):
    def __init__(self, theirs, slips):
        super().__init__()
        self.table, self.last = theirs.embed_tokens, theirs.norm
        self.blocks = nn.ModuleList(Layer(x, slips.get(at)) for at, x in enumerate(theirs.layers))

    def forward(self, tokens):
        speeds = 10000.0 ** -(torch.arange(0, WIDTH // HEADS, 2) / (WIDTH // HEADS))
        x, angles = self.table(tokens), torch.arange(tokens.shape[1])[:, None] * speeds
        for block in self.blocks:
            x = block(x, angles)
        return self.last(x)


@pytest.fixture
def llama():
    config = transformers.LlamaConfig(
        vocab_size=64,
        hidden_size=WIDTH,
        intermediate_size=48,
        num_hidden_layers=LAYERS,
        num_attention_heads=HEADS,
        hidden_act="gelu",
        initializer_range=0.1,
        use_cache=False,
    )
    return transformers.LlamaModel(config).eval()


TOKENS = torch.arange(24).reshape(2, 12) * 5 % 64


def test_a_sound_port_agrees(llama):
    report = opdiff.compare(Port(llama, {}), llama, TOKENS)
    assert report.agrees, report


@pytest.mark.parametrize(
    ("slip", "text"),
    [
        ("epsilon", "return gain *"),
        ("rope", "return torch.cat"),
        ("transposed", "@ self.out"),
        ("gelu", "functional.gelu"),
    ],
)
@pytest.mark.parametrize("layers", [[1], [2], [0, 1, 2]])
def test_the_first_wrong_layer_is_named(llama, slip, text, layers):
    report = opdiff.compare(Port(llama, dict.fromkeys(layers, slip)), llama, TOKENS)
    assert report.culprit.cause == "conversion"
    expected = opdiff.Source(f"blocks.{layers[0]}", __file__, line_of(Layer, text))
    assert report.culprit.source == expected, report


def test_a_tolerance_lets_a_small_difference_pass(llama):
    assert opdiff.compare(Port(llama, {1: "gelu"}), llama, TOKENS, tolerance=1e-2).agrees


def test_a_module_against_its_export(tmp_path):
    def stack(epsilon):
        torch.manual_seed(0)
        return nn.Sequential(
            nn.Linear(8, 8), nn.GELU(), nn.LayerNorm(8, epsilon), nn.Linear(8, 2)
        ).eval()

    x = torch.randn(5, 8)
    torch.onnx.export(stack(1e-5), (x,), tmp_path / "model.onnx", verbose=False)
    assert opdiff.compare(stack(1e-5), tmp_path / "model.onnx", x).agrees
    assert opdiff.compare(tmp_path / "model.onnx", stack(1e-5), x).agrees
    assert opdiff.compare(stack(1e-6), tmp_path / "model.onnx", x).culprit.source.module == "2"
    assert (
        opdiff.compare(tmp_path / "model.onnx", stack(1e-6), x).culprit.type == "LayerNormalization"
    )


def test_outputs_that_cannot_be_paired_are_refused():
    with pytest.raises(opdiff.InputError, match="same names, or be as many"):
        opdiff.compare(lambda x: (x + 1, x * 2), lambda x: x + 1, torch.ones(2))


@pytest.mark.parametrize("layers", [[2], [0, 1, 2]])
def test_a_reference_file_pairs_by_value_too(llama, tmp_path, layers):
    for name, model in (
        ("original", Port(llama, {})),
        ("port", Port(llama, dict.fromkeys(layers, "rope"))),
    ):
        exported = torch.onnx.export(model.eval(), (TOKENS,), output_names=["y"], verbose=False)
        for at, node in enumerate(exported.model.graph):
            node.name = f"{name}_{at}"
            for index, value in enumerate(node.outputs):
                value.name = value.name if value.name == "y" else f"{name}_{at}_{index}"
        exported.save(tmp_path / f"{name}.onnx")
    report = opdiff.check(tmp_path / "port.onnx", TOKENS, reference=tmp_path / "original.onnx")
    assert (report.culprit.cause, report.culprit.source.module) == (
        "conversion",
        f"blocks.{layers[0]}",
    ), report
