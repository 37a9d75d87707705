import copy

import h5py
import pytest
import torch
import transformers
from helpers import drift, line_of, reference_outputs
from torch import nn

import opdiff

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.device(DEVICE):
        yield


def llama(dtype=torch.float16):
    config = transformers.LlamaConfig(
        vocab_size=96,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.1,
    )
    return transformers.LlamaForCausalLM(config).eval().to(dtype)


def padded_on_the_left():
    mask = torch.ones(2, 7, dtype=torch.long)
    mask[0, :3] = 0
    return {"input_ids": torch.randint(1, 96, (2, 7)) * mask, "attention_mask": mask}


def test_a_half_llama_with_left_padding_raises_no_alarm(tmp_path):
    model, inputs = llama(), padded_on_the_left()
    captured = opdiff.record(model, inputs, tmp_path / "llama.h5")
    assert opdiff.assert_agrees(captured).data["target"]["kind"] == "recorded"
    report, outputs = reference_outputs(tmp_path, captured, None, target="auto")
    assert report.agrees, report
    assert not [finding for finding in report.findings if finding.effect != "harmless"]
    assert {"fp16", "fp32"} <= {op["precision"] for op in report.data["ops"]}
    assert any(name.endswith(".layers.1.values") for name in outputs)
    with h5py.File(captured) as file:
        assert b"logits=attention_mask" in list(file["arguments"])
    real = inputs["attention_mask"].bool().cpu().numpy()
    expected = model.double()(**inputs).logits.detach().cpu().numpy()
    assert drift(outputs["logits"][real], expected[real]) < 1e-3


def test_an_overflow_planted_in_a_llama_is_named_by_module_and_line():
    model = llama()
    planted = model.model.layers[1].mlp
    with torch.no_grad():
        planted.gate_proj.weight *= 1000
        planted.up_proj.weight *= 1000
    culprit = opdiff.check(model, padded_on_the_left()).culprit
    assert (culprit.type, culprit.cause) == ("Mul", "overflow")
    assert culprit.source.module == "model.layers.1.mlp"
    assert culprit.source.file.endswith("modeling_llama.py")
    assert culprit.source.line == line_of(type(planted), "self.act_fn(")


def test_a_cache_is_an_input_too_and_stays_as_it_was(tmp_path):
    model, prompt = llama(torch.float32), padded_on_the_left()
    with torch.no_grad():
        # Its name depends on the version of transformers.
        name, cache = list(model(**prompt).items())[1]
    step = {
        "input_ids": torch.tensor([[5], [6]]),
        "attention_mask": nn.functional.pad(prompt["attention_mask"], (0, 1), value=1),
        name: cache,
    }
    report, outputs = reference_outputs(tmp_path, model, step)
    assert report.agrees, report
    assert cache.get_seq_length() == 7
    assert outputs[f"new_{name}.layers.0.keys"].shape == (2, 2, 8, 8)
    assert drift(outputs["logits"], model(**step).logits.detach().cpu()) < 1e-5


class Distance(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(4, 4)

    def forward(self, a, b):
        squares = (self.project(a) - self.project(b)).square().sum(-1)
        return torch.sqrt(squares)


class Pairs(nn.Module):
    def __init__(self):
        super().__init__()
        self.distance = Distance()

    def forward(self, x):
        return self.distance(x, x.flip(0))


def test_a_square_root_at_zero_is_named_in_the_backward_pass():
    # The middle row is paired with itself.
    model, x = Pairs(), torch.randn(3, 4)
    assert opdiff.check(model, x).agrees
    culprit = opdiff.check(model, x, loss=torch.mean).culprit
    assert culprit.cause == "invalid"
    # The root's gradient is infinite, and the square's multiplies that by zero.
    assert culprit.op.startswith("backward/pow/")
    assert culprit.source == opdiff.Source("distance", __file__, line_of(Distance, ".square()"))
    assert "infinity begins in backward/sqrt/" in culprit.summary
    assert culprit.summary.endswith(f"{__file__}:{line_of(Distance, 'torch.sqrt')}")


def test_a_norm_at_zero_is_sound_as_it_is_in_pytorch():
    class Norm(Distance):
        def forward(self, x):
            return (self.project(x) - self.project(x.flip(0))).norm(dim=-1)

    opdiff.assert_agrees(Norm(), torch.randn(3, 4), loss=torch.mean)


def convolutional():
    return (
        nn.Sequential(
            nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2),
            nn.BatchNorm2d(6),
            nn.ReLU(),
            nn.MaxPool2d(3, 2, 1),
            nn.ConvTranspose2d(6, 4, 3, stride=2, output_padding=1),
            nn.AvgPool2d(2),
            nn.Conv2d(4, 4, 2, dilation=2),
            nn.Flatten(),
            nn.LazyLinear(5),
        ),
        {"input": torch.randn(3, 4, 14, 16)},
        lambda y: y.log_softmax(-1)[:, 0].mean(),
    )


def language_model():
    inputs = padded_on_the_left()
    model = llama(torch.float32)
    model.lm_head.weight = model.model.embed_tokens.weight
    return model, inputs | {"labels": inputs["input_ids"]}, lambda result: result.loss


class Assorted(nn.Module):
    """Each step has a weight of its own, so a wrong gradient names its step."""

    def __init__(self):
        super().__init__()
        functional, classes = nn.functional, torch.randint(0, 4, (3, 6, 6))
        self.steps = {
            "layer": nn.LayerNorm(6, elementwise_affine=False),
            "group": nn.GroupNorm(2, 4, affine=False),
            "instance": lambda x: functional.instance_norm(x, x.new_zeros(4), x.new_ones(4)),
            "log_sigmoid": functional.logsigmoid,
            "gelu": functional.gelu,
            "entropy": lambda x: functional.cross_entropy(x, classes, label_smoothing=0.1),
            "nearest": nn.Upsample(scale_factor=2),
            "bilinear": nn.Upsample((7, 9), mode="bilinear"),
        }
        self.weights = nn.ParameterDict({name: torch.randn(3, 4, 6, 6) for name in self.steps})

    def forward(self):
        return sum(step(self.weights[name]).sin().mean() for name, step in self.steps.items())


def assorted():
    return Assorted(), {}, lambda y: y


@pytest.mark.parametrize("make", [convolutional, language_model, assorted])
@pytest.mark.parametrize("is_exported", [False, True])
def test_gradients_are_those_of_autograd(tmp_path, make, is_exported):
    model, inputs, loss = make()
    model(**inputs)
    exact = copy.deepcopy(model).double()
    loss(
        exact(**{k: x.double() if x.is_floating_point() else x for k, x in inputs.items()})
    ).backward()
    if is_exported:
        captured = opdiff.capture(model, inputs, tmp_path / "model.h5", loss=loss)
        report, outputs = reference_outputs(tmp_path, captured, None)
    else:
        report, outputs = reference_outputs(tmp_path, model, inputs, loss=loss)
    assert report.agrees, report
    assert len(outputs) == 1 + len(list(model.parameters()))
    for name, parameter in exact.named_parameters():
        expected = parameter.grad.cpu()
        assert outputs[f"gradient/{name}"] == pytest.approx(expected.numpy(), abs=1e-5), name
    assert all(parameter.grad is None for parameter in model.parameters())


@pytest.mark.parametrize("tracks", [True, False])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("norm", [nn.BatchNorm1d, nn.InstanceNorm1d])
def test_a_norm_keeps_its_mode(tmp_path, norm, training, tracks):
    model, x = norm(4, track_running_stats=tracks).train(training), torch.randn(8, 4, 5) + 3
    _, outputs = reference_outputs(tmp_path, model, x)
    assert not (tracks and model.running_mean.any())
    assert drift(outputs["output"], model(x).detach().cpu()) < 1e-6


def test_autocast_is_kept_and_its_gradients_get_a_window_of_loss_scales():
    model, x = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1)), torch.randn(16, 8)

    def check(**options):
        with torch.autocast(DEVICE, torch.float16):
            return opdiff.check(model, x, loss=lambda y: y.float().mean() * 1e-8, **options)

    report = check()
    assert {op["precision"] for op in report.data["ops"] if op["type"] == "Gemm"} == {"fp16"}
    assert report.culprit.cause == "underflow"
    # The gradient of each result is 1e-8 / 16, and FP16 holds 6e-8 to 65504.
    assert 1e2 < report.loss_scale.min < 2**22 < report.loss_scale.max < 1.1e14
    assert check(loss_scale=2**22).agrees


def test_a_capture_is_a_snapshot_and_keeps_bfloat16(tmp_path):
    model, x = nn.Linear(8, 8).bfloat16(), torch.randn(2, 8).bfloat16()
    expected = copy.deepcopy(model).double()(x.double()).detach().cpu()
    captured = opdiff.capture(model, x, tmp_path / "linear.h5")
    nn.init.zeros_(model.weight)
    report, outputs = reference_outputs(tmp_path, captured, None)
    assert report.data["target"]["narrowest"] == "bf16"
    assert drift(outputs["output"], expected) < 1e-12
    assert sorted(path.name for path in tmp_path.iterdir()) == ["linear.h5", "outputs.npz"]


def test_what_runs_is_judged_and_not_what_is_exported():
    class Twofold(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            return y if torch.compiler.is_exporting() else y.sub(1e9).log()

    x = torch.randn(4, 8)
    assert opdiff.check(nn.Linear(8, 8), x, record=True, loss=torch.sum).agrees
    assert opdiff.check(Twofold(8, 8), x, record=True).culprit.type == "Log"


def test_dropout_is_left_out_of_an_export_with_a_warning(tmp_path):
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.5)), torch.randn(2, 4)
    with pytest.warns(UserWarning, match="dropout"):
        opdiff.assert_agrees(opdiff.capture(model, x, tmp_path / "model.h5", loss=torch.sum))
    assert model.training


def test_a_list_of_samples_shares_one_graph():
    class Square(torch.nn.Module):
        def forward(self, x):
            return x * x

    report = opdiff.check(Square(), [torch.ones(2), torch.full((2,), 300.0)], precision="fp16")
    assert (report.sample, report.culprit.cause) == (1, "overflow")
    with pytest.raises(opdiff.InputError, match=r"opdiff\.sweep"):
        opdiff.check(Square(), [torch.ones(2), torch.ones(3)])
