"""`opdiff watch` as a process. Each test takes seconds, so each checks several things."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from forks import Fork

import opdiff
from opdiff.binary import binary_path

WATCH = [sys.executable, "-m", "opdiff", "watch"]
MODEL = """
import sys, torch
class Root(torch.nn.Linear):
    def forward(self, x):
        shifted = super().forward(x) * 0 + x
        return shifted.sqrt()  # here
"""


@pytest.fixture
def run(tmp_path):
    def run_there(source, *words, command=None, typed="", **options):
        (tmp_path / "train.py").write_text(MODEL + textwrap.dedent(source))
        if command is None:
            return Fork(["watch", *words], tmp_path, typed).wait()
        return subprocess.run(
            [*command, *words], cwd=tmp_path, capture_output=True, text=True, timeout=200, **options
        )

    return run_there


def test_a_module_gets_its_own_arguments_and_imports_pytorch_itself(tmp_path):
    (tmp_path / "job.py").write_text(
        "import os, sys\nprint(__name__, sys.argv[1:], 'torch' in sys.modules)\nos.chdir('/')\n"
        "import torch\ntorch.nn.Linear(2, 2)(torch.ones(2))\nsys.exit(0)"
    )
    words = ["--json", "out.json", "-m", "job", "--json", "-h"]
    done = subprocess.run([*WATCH, *words], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "__main__ ['--json', '-h'] False\n"), done.stderr
    assert done.stderr.startswith("AGREE  job: no fault in 1 step")
    assert opdiff.Report.load(tmp_path / "out.json").agrees


def test_a_scripts_own_error_keeps_its_traceback(run):
    done = run("Root(2, 2)(torch.ones(3))", "train.py")
    traceback, _, report = done.stderr.partition("INCOMPLETE  train.py")
    files = [
        line.rpartition("/")[2] for line in traceback.splitlines() if line.startswith("  File")
    ]
    assert [each for each in files if not each.startswith("module.py")] == [
        'train.py", line 7, in <module>',
        'train.py", line 5, in forward',
        files[-1],
    ]
    assert files[-1].startswith("linear.py") and "cannot be multiplied" in traceback
    assert done.returncode == 3 and "failed with RuntimeError" in report


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_program_gets_its_report(run, number):
    source = f"Root(2, 2)(torch.ones(2))\nimport signal\nsignal.raise_signal({int(number)})"
    done = run(source, "--json", "-", "train.py")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ending"], report["steps"]) == (3, "interrupted", 1)


def test_pdb_stops_at_the_culprits_frame_and_its_trace_runs_alone(run, tmp_path):
    words = "--break", "--trace", "trace.h5", "train.py"
    done = run("Root(2, 2)(torch.tensor([4.0, -7]))", *words, typed="p shifted.tolist()\nq\n")
    assert done.returncode == 1
    assert "train.py(6)forward()" in done.stdout and "[4.0, -7.0]" in done.stdout
    again = run("raise SystemExit('the program ran')", "trace.h5")
    assert again.returncode == 1 and "invalid result of sqrt" in again.stderr
    assert "is nan, from input = -7" in " ".join(again.stderr.split())


@pytest.mark.skipif(not shutil.which("gdb"), reason="there is no gdb")
def test_under_gdb_the_break_is_gdbs(run):
    steps = "-iex", "set auto-solib-add off", "-ex", "run", "-ex", "continue"
    gdb = ["gdb", "-nx", "-batch", "-readnever", *steps, "--args", *WATCH]
    done = run("Root(2, 2)(-torch.ones(2))", "--break", "train.py", command=gdb)
    assert "SIGTRAP" in done.stdout and "exited with code 01" in done.stdout


def test_nan_from_triton_is_blamed_on_the_kernels_call(run):
    pytest.importorskip("triton")
    source = """
    import os
    os.environ["TRITON_INTERPRET"] = "1"
    import opdiff, triton, triton.language as tl

    @triton.jit
    def root(source, result, size: tl.constexpr):
        places = tl.arange(0, size)
        tl.store(result + places, tl.sqrt(tl.load(source + places)))

    class Model(torch.nn.Module):
        def forward(self, x):
            result = torch.empty_like(x)
            root[(1,)](x, result, size=4)  # kernel
            return result * 2

    for once_a_step in (False, True):
        for sign in (1, -1):
            with opdiff.watch(stop=False, once_a_step=once_a_step) as watch:
                Model()(sign * torch.ones(4))
            print(watch.report.text.splitlines()[0])
    """
    done = run(source, "train.py", command=[sys.executable])
    line = (MODEL + source).splitlines().index(" " * 12 + "root[(1,)](x, result, size=4)  # kernel")
    kernel = f"root at train.py:{line + 1}"
    caveat = f"only the results of the kernel {kernel} were seen"
    assert done.stdout.splitlines() == 2 * [
        f"AGREE  train.py: no fault in 1 step, but {caveat}",
        f"DIVERGED  invalid result of {kernel}, step 0, forward",
    ], done.stderr


DISTRIBUTED = """
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(Root(2, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(4):
    is_spoiled = step == 2 and torch.distributed.get_rank() == 1
    model(torch.full((3, 2), float(sys.argv[1]) if is_spoiled else 1.0)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
torch.distributed.destroy_process_group()
"""


def with_torchrun(run, folder, words):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    command = [*torchrun, "--local-addr=127.0.0.1", *WATCH[1:]]
    return run(DISTRIBUTED, *words, command=command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})


def as_torchrun_would(run, folder, words, program=DISTRIBUTED):
    (folder / "train.py").write_text(MODEL + program)
    store = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
    world = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(store.port)}
    world |= {"TORCHELASTIC_USE_AGENT_STORE": "True", "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [Fork(["watch", *words], folder, "", world | {"RANK": rank}) for rank in "01"]
    return max((each.wait() for each in ranks), key=lambda done: done.returncode)


def merged_report(done, folder, phase):
    """It must blame rank 1 in that phase of step 2, or agree if there is no phase."""
    assert (folder / "all.json").exists(), done.stderr
    merged = opdiff.Report.load(folder / "all.json")
    if phase is None:
        assert done.returncode == 0 and merged.agrees
        return merged
    culprit = merged.data["culprit"]
    assert (culprit["rank"], culprit["step"], culprit["phase"]) == (1, 2, phase), merged.text
    assert culprit["source"]["text"].endswith("# here")
    return merged


@pytest.mark.parametrize(
    ("launch", "value", "flags", "phase"),
    [
        (with_torchrun, 0, [], "backward"),
        (as_torchrun_would, 2, [], None),
        (as_torchrun_would, -1, [], "forward"),
        (as_torchrun_would, 0, ["--once-a-step"], "backward"),
    ],
)
def test_the_reports_of_two_ranks_merge_and_name_the_rank(
    run, tmp_path, launch, value, flags, phase
):
    done = launch(run, tmp_path, [*flags, "--json", "all.json", "train.py", str(value)])
    merged = merged_report(done, tmp_path, phase)
    parts = [tmp_path / f"all.rank{rank}.json" for rank in (0, 1)]
    assert merged.data["ranks"] == [0, 1] and opdiff.Report.load(*parts).text == merged.text
    if phase == "backward":
        assert opdiff.Report.load(parts[0]).data["culprit"]["event"] == "received"


SHARDED = DISTRIBUTED.replace(
    "model = torch.nn.parallel.DistributedDataParallel(Root(2, 2))",
    """from torch.distributed import device_mesh, fsdp
half = fsdp.MixedPrecisionPolicy(torch.float16, torch.float32)
mesh = device_mesh.init_device_mesh("cpu", (2,))
model = fsdp.fully_shard(Root(2, 2), mesh=mesh, mp_policy=half)""",
)


@pytest.mark.parametrize(("value", "phase"), [(2, None), (0, "backward")])
def test_a_sharded_model_is_watched_whole(run, tmp_path, value, phase):
    done = as_torchrun_would(run, tmp_path, ["--json", "all.json", "train.py", str(value)], SHARDED)
    merged = merged_report(done, tmp_path, phase)
    assert "Not judged" not in merged.text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.py"], "cannot read absent.py"),
        (["python", "train.py"], "leave it out"),
        (["-m", "absent"], "no module named absent"),
        (["--from-step", "-3", "train.py"], "whole number"),
        (["--html", "train.py", "train.py"], "overwrite the program"),
        ([], "expected a script"),
    ],
)
def test_bad_usage_is_named(run, words, message):
    done = run("", *words)
    assert done.returncode == 2 and message in done.stderr


def test_without_a_framework_it_says_what_to_install(run):
    hide = "import sys; sys.modules.update(torch=None, tensorflow=None); "
    hide += "import opdiff.__main__ as m; m.main()"
    done = run("", "watch", "train.py", command=[sys.executable, "-c", hide])
    assert done.returncode == 2 and "pip install" in done.stderr


def test_the_bare_binary_says_where_watch_is(run):
    done = run("", "watch", "--no-stop", "train.py", command=[binary_path()])
    assert done.returncode == 2 and "comes with the Python package" in done.stderr


def test_the_binary_renders_a_saved_watch_and_merges_it_only_with_its_like(run):
    data = Path(__file__).resolve().parents[3] / "test/data"
    saved, report = data / "watch-report-1.json", [binary_path(), "report"]
    assert run("", saved, command=report).stdout == opdiff.Report.load(saved).text
    for other, message in [
        (saved, "two reports are of rank 0"),
        (data / "report-schema-1.json", "only one is from `watch`"),
    ]:
        done = run("", saved, other, command=report)
        assert done.returncode == 2 and message in done.stderr
