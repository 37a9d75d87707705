import gc
import json
import sys
import threading
import weakref
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
import torch
from programs import Around, blamed, train
from torch import nn

import opdiff
from opdiff.watching.pytorch import tensors

ROOT = Path(__file__).resolve().parents[3]


def bad_root(x):
    return (x + 40).sqrt()  # here


def spoiled_at(*steps):
    return lambda step: torch.randn(6, 8) * (1e3 if step in steps else 1)


def test_nan_ends_the_block_unless_it_is_told_to_go_on():
    done = []
    with pytest.raises(opdiff.Diverged, match="sqrt") as stopped, opdiff.watch() as watch:
        train(Around(bad_root), 5, batch=spoiled_at(2), after=done.append)
    assert done == [0, 1] and stopped.value.report.culprit == watch.report.culprit
    culprit = watch.report.culprit
    assert (culprit.source.file, culprit.source.module) == (__file__, "Around")
    assert (culprit.phase, culprit.step) == ("forward", 2)
    torch.manual_seed(0)
    with opdiff.watch(stop=False) as watch:
        train(Around(bad_root), 5, batch=spoiled_at(2), after=done.append)
    assert done[2:] == [0, 1, 2, 3, 4] and watch.report.culprit == culprit


def test_nan_after_a_finite_fault_ends_the_block_too():
    def norm(x):
        return x * (x * x).mean().rsqrt()  # here

    model = Around(norm).half()
    with pytest.raises(opdiff.Diverged), opdiff.watch() as watch:
        for factor in (1e3, 1, torch.inf):
            model(torch.randn(6, 8).half() * factor)
    blamed(watch.report, "overflow", step=0)
    assert factor == torch.inf


@pytest.mark.parametrize("pattern", ["bad_r*", "sqrt", "Around"])
def test_an_allowed_function_op_or_module_is_no_culprit(watched, pattern):
    report = watched(lambda: train(Around(bad_root), batch=spoiled_at(1)), allow=pattern)
    assert report.agrees and "allowed" in report.text.splitlines()[0]


def test_a_pattern_that_matches_nothing_is_named(watched):
    with pytest.warns(UserWarning, match="nowhere"):
        report = watched(lambda: train(Around(bad_root), batch=spoiled_at(1)), allow=["nowhere"])
    blamed(report, "invalid")


def test_no_op_is_intercepted_before_the_first_watched_step(watched):
    depths = []

    def note(step):
        depths.append(torch._C._len_torch_dispatch_stack())

    model = Around(bad_root)
    report = watched(lambda: train(model, 6, batch=spoiled_at(4), after=note), from_step=3)
    blamed(report, "invalid", "forward", 4)
    assert depths == [0, 0, 1, 1]


def test_a_watch_that_begins_inside_inference_mode_outlasts_it(watched):
    def program():
        model = Around(bad_root)
        for step in range(4):
            with torch.inference_mode():
                model(spoiled_at(3)(step))

    blamed(watched(program, from_step=2), "invalid", "forward", 3)


def test_a_step_that_never_comes_is_no_agreement(watched):
    assert watched(lambda: train(Around()), from_step=9).verdict == "incomplete"


@pytest.mark.parametrize("once_a_step", [True, False])
def test_a_sound_step_waits_for_the_device_once(once_a_step):
    def masked(x):
        return x.masked_fill(torch.arange(16) > 9, -torch.inf).softmax(1)

    waits = []

    def note_wait(frame, event, function):
        """Each way in which opdiff could get a tensor's values."""
        ways = ("item", "tolist", "_to_dlpack", "to_dlpack", "numpy", "equal", "cpu")
        if (
            event == "c_call"
            and function.__name__ in ways
            and "watching" in frame.f_code.co_filename
        ):
            waits.append(function.__name__)

    model = Around(masked)
    with opdiff.watch(once_a_step=once_a_step) as watch:
        optimizer = torch.optim.AdamW(model.parameters())
        # The first step runs twice, to learn that the mask is meant.
        train(model, 1, optimizer)
        sys.setprofile(note_wait)
        try:
            train(model, 5, optimizer)
        finally:
            sys.setprofile(None)
    assert waits == ["tolist"] * 5 if once_a_step else len(waits) > 100
    assert watch.report.agrees


def test_memory_does_not_grow_with_the_steps(watched):
    counts = []

    def count(step):
        if step in (30, 130):
            gc.collect()
            # It fills slowly with the names that PyTorch's C++ looks up.
            sys._clear_type_cache()
            counts.append(sys.getallocatedblocks())

    model = Around(lambda x: x + (x.detach() * 500).exp().clamp(max=3)).bfloat16()
    watched(lambda: train(model, 131, after=count))
    assert counts[1] - counts[0] < 100


def test_a_watch_leaves_nothing_behind():
    def state():
        hooks = nn.modules.module._global_forward_hooks, nn.modules.module._global_forward_pre_hooks
        functions = torch.amp.GradScaler.step, torch.optim.Optimizer.__init__
        modes = torch._C._len_torch_dispatch_stack()
        return [len(each) for each in hooks], functions, modes, torch.autocast.__enter__

    train(Around())
    before, model = state(), Around(bad_root)
    with opdiff.watch(stop=False, breakpoint=False) as watch:
        train(model, batch=spoiled_at(1))
    weight = weakref.ref(model.first.weight)
    del model
    gc.collect()
    assert state() == before and weight() is None and watch.report.culprit


@pytest.mark.filterwarnings("ignore:Using `torch.compile")
@pytest.mark.parametrize("batch", [spoiled_at(), spoiled_at(1)])
def test_compiled_code_runs_eagerly_and_never_agrees(watched, batch):
    model = torch.compile(Around(bad_root), backend="aot_eager", fullgraph=True)
    report = watched(lambda: train(model, batch=batch))
    assert [gap["kind"] for gap in report.data["not_judged"]] == ["compiled"]
    if report.culprit:
        blamed(report, "invalid", "forward", 1)
    else:
        assert report.verdict == "incomplete" and "torch.compile" in report.text.splitlines()[0]


@pytest.mark.filterwarnings("ignore:flex_attention")
def test_ops_that_take_functions_run_and_are_named(watched):
    from torch.nn.attention.flex_attention import flex_attention

    def function(x):
        heads = x.detach().view(1, 1, 6, 16)
        x = x + flex_attention(heads, heads, heads).view(6, 16)
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    report = watched(lambda: train(Around(function), 1))
    assert report.agrees and "flex_attention" in report.text


def test_a_module_in_another_thread_is_not_agreed_to(watched):
    def program():
        thread = threading.Thread(target=Around(), args=[torch.randn(2, 8)])
        thread.start()
        thread.join()

    report = watched(program)
    assert report.verdict == "incomplete" and "thread" in report.text.splitlines()[0]


def test_a_fault_of_opdiffs_own_spares_the_program(monkeypatch):
    done = []
    monkeypatch.setattr(tensors, "export", None)
    with opdiff.watch() as watch:
        train(Around(), after=done.append)
    assert done == [0, 1, 2] and watch.report.verdict == "incomplete"


def test_every_format_tells_of_the_culprit_and_keeps_the_source_as_text(watched, tmp_path):
    def climb(x):
        return x * 8  # <script>alert(1)</script> # here

    def program():
        model = Around(climb).half()
        nn.init.eye_(model.first.weight)
        for step in range(16):
            model(torch.full((2, 8), 2.0**step).half())

    files = {name: tmp_path / name for name in ("json", "html", "junit")}
    report = watched(program, **files)
    data = json.loads(files["json"].read_text())
    jsonschema.validate(data, json.loads((ROOT / "docs/report.schema.json").read_text()))
    first = next(each for each in data["ranges"] if each["module"] == "Around.first")
    assert first["peaks"][8:] == pytest.approx([2**step for step in range(8, 14)], rel=0.01)
    page = files["html"].read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "65504" in page
    assert report.html == page
    assert "overflow in mul" in ElementTree.parse(files["junit"]).find(".//failure").get("message")
    assert opdiff.Report.load(files["json"]).text == report.text


@pytest.mark.parametrize("name", ["missing/report.json", ".", "train.py"])
def test_a_bad_path_is_refused_before_the_program_runs(tmp_path, name):
    with pytest.raises(opdiff.InputError), opdiff.watch(json=tmp_path / name):
        pytest.fail("the block ran")


def test_a_trace_holds_the_culprits_operands_and_runs_without_the_model(watched, tmp_path):
    def grow(x):
        return x.detach().bfloat16().add_(3e38, alpha=2).float() + x  # here

    watched(lambda: train(Around(grow)), trace=tmp_path / "trace.h5")
    saved = opdiff.load_reproducer(tmp_path / "trace.h5")
    assert (saved.op, saved.kwargs) == ("aten.add_.Tensor", {"alpha": 2})
    assert saved.args[0].dtype is torch.bfloat16 and saved.args[0].isfinite().all()
    assert saved.run().isinf().all()


def test_files_of_the_first_format_keep_opening():
    folder = ROOT / "test/data"
    assert opdiff.Report.load(folder / "watch-report-1.json").culprit.type == "pow"
    assert opdiff.load_reproducer(folder / "watch-trace-1.h5").run().isinf().any()
