import json
import random
import runpy
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import transformers
from helpers import drift, line_of, reference_outputs
from torch import nn

import opdiff

DATA = Path(__file__).resolve().parents[3] / "test/data"


def aliasing(x):
    """Views, writes through them, and reads across what several writes have made."""
    table = torch.empty(4, 6, dtype=x.dtype)
    table[:, ::2] = x[:, :3].exp()
    table[:, 1::2] = x.T[3:].T * 2
    row = table[1]
    row.mul_(table[0].flip(0))
    table.diagonal().add_(x[0, :4])
    torch.mul(table[2], 3, out=table[3])
    return table.T.reshape(-1)[5:].cumsum(0) + row.expand(19, 6).sum(1)


def indexing(x):
    rows, columns = torch.tensor([[3], [0]]), torch.tensor([5, 1, 1])
    cube = x.reshape(2, 2, 6).clone()
    cube[:, [1, 0], columns[:2]] = x[:2, :2] * 3
    cube.index_put_((torch.tensor([0, 0]),), x[0].sin(), accumulate=True)
    return x[rows, columns].sum() + cube[[1, 0], :, [2, 3]].sum(0) + x[x > 0].mean()


def decomposed(x):
    functional = nn.functional
    return functional.hardswish(x).roll(2, 1) + functional.glu(x).tril().sum() + x.logaddexp(-x)


def left_to_pytorch(x):
    spectrum = torch.fft.rfft(x) * torch.polar(torch.ones(4, dtype=x.dtype), x[0, :4])
    return torch.linalg.solve(x[:, :4] + 4 * torch.eye(4), torch.view_as_real(spectrum).flatten(1))


@pytest.mark.parametrize("function", [aliasing, indexing, decomposed, left_to_pytorch])
def test_the_reference_is_pytorchs_in_fp64(tmp_path, function):
    x = torch.randn(4, 6)
    report, outputs = reference_outputs(tmp_path, function, x)
    assert report.agrees, report
    assert report.data["not_judged"] == []
    assert drift(outputs["output"], function(x.double())) < 1e-14


def test_what_numpy_writes_behind_pytorchs_back_is_no_fault_of_the_next_op():
    def function(x):
        y = x * 2
        y.numpy()[0] += 5
        return y.sin()

    opdiff.assert_agrees(function, torch.randn(3, 3))


def test_dropout_keeps_the_mask_that_was_drawn(tmp_path):
    model, x = nn.Sequential(nn.Linear(8, 64), nn.Dropout(0.5)), torch.randn(4, 8)
    _, outputs = reference_outputs(tmp_path, model, x)
    # The check has put the random state back.
    assert drift(outputs["output"], model(x).detach()) < 1e-6


def test_a_whole_training_step_leaves_no_mark():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1))
    optimizer, x = torch.optim.Adam(model.parameters()), torch.randn(8, 4)
    model(x).sum().backward()
    gradients = [weight.grad for weight in model.parameters()]

    def step(x):
        model.calls = random.random() + np.random.rand()
        optimizer.zero_grad()
        loss = model(x.mul_(2)).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    def state():
        tensors = [x, torch.get_rng_state(), *model.state_dict().values(), *gradients]
        return [t.tolist() for t in tensors], random.getstate(), len(optimizer.state)

    before = state()
    report = opdiff.assert_agrees(step, x)
    assert "gradient/0.weight" in [output.name for output in report.outputs]
    assert state() == before
    assert all(w.grad is old for w, old in zip(model.parameters(), gradients, strict=True))


def test_a_step_that_ruins_the_weights_does_not_agree():
    model = nn.Linear(4, 1).half()
    optimizer = torch.optim.Adam(model.parameters())

    def step(x):
        loss = model(x).sum()
        loss.backward()
        optimizer.step()
        return loss

    # A gradient of zero is divided by an epsilon that FP16 cannot hold.
    assert opdiff.check(step, torch.zeros(2, 4).half()).verdict == "diverged"
    assert model.weight.isfinite().all()


def test_generate_is_judged_along_the_tokens_that_it_chose():
    config = transformers.T5Config(
        vocab_size=64,
        d_model=16,
        d_kv=4,
        d_ff=32,
        num_layers=1,
        num_heads=4,
        decoder_start_token_id=0,
    )
    model = transformers.T5ForConditionalGeneration(config).eval().bfloat16()
    inputs = {"inputs": torch.randint(2, 64, (2, 5)), "max_new_tokens": 4, "min_new_tokens": 4}
    report = opdiff.assert_agrees(model.generate, inputs)
    assert [output.shape for output in report.outputs] == [(2, 5)]


def test_a_choice_that_is_no_near_tie_is_not_followed():
    def largest(x):
        return (x * x).argmax()

    # Both large squares are inf in FP16, and the first of those is taken.
    assert opdiff.check(largest, torch.tensor([1.0, 300, 900]).half()).culprit.cause == "overflow"


class Norm(nn.Module):
    def __init__(self, widens):
        super().__init__()
        self.gain, self.widens = nn.Parameter(torch.ones(8)), widens

    def forward(self, x):
        wide = x.float() if self.widens else x
        return (wide * wide.square().mean(-1, keepdim=True).rsqrt()).to(x.dtype) * self.gain


def test_fp16_keeps_the_codes_own_casts_unless_a_policy_is_given():
    x = 300 + torch.randn(2, 8)
    assert opdiff.check(Norm(True), x, precision="fp16").agrees
    assert opdiff.check(Norm(True), x, precision="fp16", policy="all").culprit.cause == "overflow"
    report = opdiff.check(Norm(False), x, precision="fp16")
    assert (report.culprit.type, report.data["target"]["kind"]) == ("Pow", "emulated")


def test_a_weight_or_an_input_beyond_fp16_is_its_readers_doing():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)), torch.randn(2, 4)
    assert opdiff.check(model, x * 1e6, precision="fp16").culprit.source.module == "0"
    model[1].weight.data[0, 0] = 1e5
    culprit = opdiff.check(model, x / 100, precision="fp16").culprit
    assert (culprit.source.module, culprit.cause) == ("1", "overflow")
    assert '"1.weight"' in culprit.summary


@pytest.mark.parametrize("pattern", ["type:Gemm", "node_linear*", "addmm*"])
def test_patterns_of_the_export_still_match(pattern):
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1)), torch.ones(2, 4) * 100
    model[0].weight.data.fill_(1e3)
    model[1].weight.data.fill_(1e-3)
    assert opdiff.check(model, x, precision="fp16").culprit.type == "Gemm"
    assert opdiff.check(model, x, precision="fp16", keep_fp32=pattern).agrees
    with pytest.raises(opdiff.InputError, match="matches no op"):
        opdiff.check(model, x, precision="fp16", keep_fp32="nothing")


def test_a_cure_for_real_kernels_is_tried_on_their_emulation():
    x = (300 + torch.randn(2, 8)).half()
    cure = opdiff.check(Norm(False).half(), x).data["cure"]
    assert cure["flags"][0] == "--keep-fp32"
    assert opdiff.check(Norm(False).half(), x, keep_fp32=cure["flags"][1::2]).agrees


@pytest.mark.skipif(torch.cuda.is_available(), reason="autocast is on where there is a GPU")
@pytest.mark.filterwarnings("ignore:CUDA is not available")
def test_autocast_that_switched_itself_off_is_no_agreement():
    model, x = nn.Linear(4, 4), torch.randn(2, 4)

    def function(x):
        with torch.autocast("cuda"):
            return model(x)

    with torch.autocast("cuda"):
        reports = [opdiff.check(model, x)]
    for report in [*reports, opdiff.check(function, x)]:
        assert report.verdict == "incomplete"
        assert "torch-amp" in report.text.splitlines()[0]
    emulated = opdiff.check(function, 1e6 * x, precision="fp16", policy="torch-amp")
    assert emulated.culprit.cause == "overflow"


@torch.library.custom_op("opdiff_tests::cube", mutates_args=())
def cube(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(x.numpy().astype(np.float32) ** 3).to(
        x.dtype if x.itemsize < 8 else torch.half
    )


def test_an_op_that_nothing_can_judge_is_listed_and_the_rest_is_judged():
    def function(x):
        return cube(x * x).tanh()

    report = opdiff.assert_agrees(function, torch.randn(8).half())
    assert [group["ops"] for group in report.data["not_judged"]] == [["cube"]]
    # The tanh hides the infinity from the result.
    assert opdiff.check(function, torch.full((8,), 300.0).half()).culprit.type == "Mul"


def short_softmax(x, axis, _):
    terms = np.exp(x.detach().numpy())
    return torch.from_numpy(terms / terms[..., :32].sum(-1, keepdims=True))


def attend(x):
    scores = x @ x.T / 8
    return scores.softmax(-1) @ x


def test_a_faulty_kernel_is_named_and_comes_out_as_a_script(tmp_path, replace_kernel, monkeypatch):
    x = torch.randn(40, 8)
    replace_kernel("_softmax", short_softmax)
    report = opdiff.reduce(attend, x, to=tmp_path / "bug")
    assert (report.culprit.type, report.culprit.cause) == ("Softmax", "wrong-result")
    assert report.culprit.source.line == line_of(attend, "softmax")
    script = tmp_path / "bug/reproduce.py"
    monkeypatch.setattr(sys, "argv", [script])
    with pytest.raises(SystemExit, match="True"):
        runpy.run_path(str(script))
    # In a process of its own PyTorch has its sound kernel.
    assert subprocess.run([sys.executable, script], check=False).returncode == 0


def test_a_recording_names_the_op_after_the_program_has_gone(tmp_path, replace_kernel):
    replace_kernel("_softmax", short_softmax)
    recorded = opdiff.record(attend, torch.randn(40, 8), tmp_path / "run.h5")
    report = opdiff.check(recorded, trace=tmp_path / "trace.h5")
    assert report.culprit.op == opdiff.check(tmp_path / "trace.h5").culprit.op == "softmax"
    assert opdiff.check(recorded, target="emulated").agrees


def test_a_tape_of_the_first_format_still_opens():
    report = opdiff.check(DATA / "tape-capture-1.h5")
    assert (report.culprit.op, report.culprit.cause) == ("softmax", "wrong-result")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tape: tape.update(opdiff_tape=2), "its version is 2"),
        (lambda tape: tape["ops"].reverse(), "is read before it is made"),
        (lambda tape: tape["ops"][-1].update(outputs=[10**6]), "has no value 1000000"),
        (
            lambda tape: next(x for x in tape["ops"] if "view" in x)["view"][1].insert(0, 9),
            "outside",
        ),
    ],
)
def test_a_damaged_tape_is_refused(tmp_path, change, message):
    path = opdiff.capture(lambda x: x[1:].exp().sin(), torch.ones(4), tmp_path / "tape.h5").path
    with h5py.File(path, "r+") as file:
        tape = json.loads(file["model/files"].pop("tape.json")[()].tobytes())
        change(tape)
        text = json.dumps(tape, separators=(",", ":"))
        file["model/files/tape.json"] = np.frombuffer(text.encode(), np.uint8)
    with pytest.raises(opdiff.InputError, match=message):
        opdiff.check(path)


def test_beyond_its_memory_the_tape_goes_to_the_disk(tmp_path, monkeypatch):
    from opdiff.watching.pytorch.taping.store import Store

    def chain(x):
        for _ in range(200):
            x = x.T.sin()
        return x

    spilt, spill = [], Store._on_disk
    monkeypatch.setattr(Store, "_on_disk", lambda *args: spilt.append(1) or spill(*args))
    x = torch.randn(256, 256)
    _, outputs = reference_outputs(tmp_path, chain, x, max_memory="32M")
    # Half the limit holds 64 of the 201 tensors.
    assert len(spilt) == 201 - 64
    assert drift(outputs["output"], chain(x.double())) < 1e-14


def test_the_scratch_results_of_an_op_are_not_judged():
    def loss(x):
        targets = torch.tensor([[1, 2, 3], [2, 1, 0]])
        return nn.functional.ctc_loss(x.log_softmax(-1), targets, [9, 5], [3, 2])

    # With this, what a kernel leaves unwritten is NaN in one run and anything in the next.
    was_on = torch.are_deterministic_algorithms_enabled()

    def with_poison(x):
        torch.use_deterministic_algorithms(True)
        try:
            return loss(x)
        finally:
            torch.use_deterministic_algorithms(was_on)

    opdiff.assert_agrees(with_poison, torch.randn(9, 2, 4, requires_grad=True), loss=torch.sum)


def test_gradients_by_functorch():
    def per_sample(x):
        return torch.vmap(torch.func.grad(lambda row: row.sin().sum()))(x)

    assert opdiff.assert_agrees(per_sample, torch.randn(3, 4)).data["not_judged"] == []


def test_the_trace_of_a_module_can_still_be_fixed_and_reduced(tmp_path):
    x, trace = 300 + torch.randn(2, 8), tmp_path / "trace.h5"
    report = opdiff.check(Norm(False), x, precision="fp16", trace=trace)
    assert opdiff.check(trace).culprit.op == report.culprit.op == "pow"
    assert opdiff.fix(trace, to=tmp_path / "fixed.onnx").agrees
    recorded = opdiff.record(Norm(False).half(), x.half(), tmp_path / "run.h5")
    assert opdiff.reduce(recorded, to=tmp_path / "small").culprit.type == "Pow"
    function = opdiff.record(lambda x: x * x, x.half(), tmp_path / "function.h5")
    with pytest.raises(opdiff.InputError, match="no model can be written"):
        opdiff.reduce(function, to=tmp_path / "nothing")


@pytest.mark.parametrize(("count", "cause"), [(20, None), (1000, "wrong-result")])
def test_a_sum_that_is_kept_in_16_bits_is_a_fault_once_it_does_harm(count, cause):
    def total(x):
        return torch.zeros(1, dtype=x.dtype).index_put((torch.zeros(len(x)).long(),), x, True)

    # In BF16 a count stops at 256.
    x = torch.full((count,), 1.0 if cause else 1.0234375, dtype=torch.bfloat16)
    report = opdiff.check(total, x)
    assert (report.culprit and report.culprit.cause) == cause
    assert total(x) == 256 or not cause
