"""--break and the helpers under the real gdb, and the last words of a process that dies."""

import os
import re
import resource
import shlex
import signal
import subprocess
import time

import numpy as np
import pytest

from support import (
    BUILD,
    CAPSULES,
    DEMO,
    HOSTILE,
    OPDIFF,
    ROOT,
    RUNS,
    SQUARED,
    STANDIN,
    fp16_case,
    node,
    opdiff,
    overflow_case,
)

GDB = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off"]
HELPERS = ["-x", BUILD / "opdiff_gdb.py"]


def output_of(command):
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False, timeout=120
    )
    return done.stdout.decode(errors="replace")


def debug(run, *commands):
    """What `run`, and then each command, printed."""
    steps = [x for command in commands for x in ("-ex", r"echo \n<step>\n", "-ex", command)]
    text = output_of([*GDB, *HELPERS, "-ex", "run", *steps, "--args", OPDIFF, "run", *run])
    assert "Python Exception" not in text
    return text.split("\n<step>\n")


def rows(text):
    return [line.split() for line in text.splitlines()]


def test_the_top_frame_names_the_op_its_type_and_the_cause():
    text = output_of([*GDB, "-ex", "run", "-ex", "bt", "--args", OPDIFF, "run", *DEMO, "--break"])
    frames = [line for line in text.splitlines() if line.startswith("#")]
    named = r'stopped_at \(op=\w+ "node_pow_2", type=\w+ "Pow", cause=\w+ "overflow"'
    assert any(re.search(named, frame) for frame in frames[:4])
    assert len(frames) < 15
    assert text.index("DIVERGED") < text.index("SIGTRAP")


def test_the_helpers_show_the_inputs_and_both_results(tmp_path):
    _, op, stats, part, worst, plain, end = debug(
        [*overflow_case(tmp_path), "--break"],
        *("opdiff op", "opdiff stats", "opdiff slice in0 [1, :2]", "opdiff worst square 2"),
        *("print *live.results[0].target.f32@3", "continue"),
    )
    assert op.startswith("overflow in square (Square)")
    assert rows(op)[-2:] == [["in0", "negated", "[2,3]", "0"], ["out0", "square", "[2,3]", "inf"]]
    assert rows(stats)[-2:] == [
        ["reference", "[2,3]", "0.25", "160000", "41680.5", "0", "0", "0"],
        ["target", "[2,3]", "0.25", "49", "20.8125", "0", "2", "0"],
    ]
    assert rows(part)[1:] == [["[1,0]", "-400", "-400"], ["[1,1]", "-7", "-7"]]
    assert rows(worst)[1:] == [["[1,0]", "160000", "inf"], ["[0,1]", "90000", "inf"]]
    assert "{9, inf, 25}" in plain
    assert "exited with code 01" in end


def test_a_saved_tensor_opens_in_numpy(tmp_path):
    saves = (f"opdiff save out0 {tmp_path}/{side}.npy {side}" for side in ("reference", "target"))
    debug([*overflow_case(tmp_path), "--break"], *saves)
    squares = np.square(SQUARED)
    assert np.array_equal(np.load(tmp_path / "reference.npy"), squares)
    assert np.array_equal(
        np.load(tmp_path / "target.npy"), np.where(squares > 65504, np.inf, squares)
    )


def test_the_target_of_a_recording_is_the_recorded_tensor(tmp_path):
    _, op, _ = debug([*CAPSULES, "--break"], "opdiff op", f"opdiff save out0 {tmp_path}/u.npy")
    assert op.startswith("wrong-result in u_hat (BatchMatMulV2)")
    recorded = dict(np.load(ROOT / "samples/capsules/recording.npz"))
    assert np.array_equal(
        np.load(tmp_path / "u.npy"), recorded.get("u_hat", recorded.get("u_hat:0"))
    )


def test_the_helpers_say_what_is_wrong_with_a_request(tmp_path):
    requests = {
        "opdiff stats in7": "The op has: in0, out0",
        "opdiff slice out0 [2]": "no index or range in an axis of 2",
        "opdiff slice out0 [0,0,0]": "more axes than [2,3]",
        "opdiff worst out0 many": "no count",
        "opdiff worst in0": "No element differs",
        "opdiff save out0": "Usage: opdiff save",
        f"opdiff save out0 {tmp_path}/no/x.npy": "Cannot write",
        "continue": "exited",
        "opdiff op": "No op is running",
    }
    answers = debug([*overflow_case(tmp_path), "--break"], *requests)[1:]
    for answer, expected in zip(answers, requests.values(), strict=True):
        assert expected in answer


def test_break_at_stops_at_each_op_in_turn_and_then_at_the_culprit(tmp_path):
    run = [*overflow_case(tmp_path), "--break-at", "type:Sqrt", "--break-at", "neg*", "--break"]
    answers = debug(run, *["opdiff op", "continue"] * 3)
    stops = [answer.splitlines()[0] for answer in answers[1::2]]
    assert stops == ["negated (Neg)", "y (Sqrt)", "overflow in square (Square)"]
    assert "exited with code 01" in answers[-1]


def test_break_at_in_a_loop_stops_in_each_iteration():
    answers = debug([*RUNS["loops"], "--break-at", "*while*MatMul"], *["opdiff op", "continue"] * 2)
    assert "in iteration [0]" in answers[1]
    assert "in iteration [1]" in answers[3]


def test_nan_in_an_input_stops_with_that_input(tmp_path):
    run = fp16_case(tmp_path, [node("y", "Neg", "x")], [1, np.nan])
    _, op, worst = debug([*run, "--break"], "opdiff op", "opdiff worst")
    assert op.startswith("invalid in x (input)")
    assert rows(worst)[1:] == [["[1]", "nan", "nan"]]


def test_with_no_culprit_nothing_stops():
    text = debug([*RUNS["agree"], "--break"])[0]
    assert "there is no culprit" in text
    assert "exited normally" in text


def test_names_stay_text_in_gdb(tmp_path):
    text = "".join(debug([*overflow_case(tmp_path, HOSTILE), "--break"], "bt", "opdiff op"))
    assert text.count("onerror") > 4
    assert not set(text) & {"\x1b", "\u202e"}


def test_without_a_debugger_break_says_how_to_start_one_that_works():
    done = opdiff("run", *DEMO, "--break")
    assert (done.returncode, done.stdout) == (1, opdiff("run", *DEMO).stdout)
    assert "no debugger is attached" in done.stderr
    command = shlex.split(done.stderr.splitlines()[-1])
    assert "stopped_at" in output_of([*GDB, *command[1:]])
    assert opdiff("run", *RUNS["agree"], "--break-at", "type:Pow").returncode == 0
    assert opdiff("run", *DEMO, "--break-at", "nothing").returncode == 2


def start_long_op(folder, *flags):
    """Gives the process once it has spent half a second in `slow`, which would take minutes."""
    run = fp16_case(folder, [node("slow", "MatMul", "x", "x")], np.ones((500, 500)))

    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        most = resource.getrlimit(resource.RLIMIT_CORE)[1] if "core" in folder.name else 0
        resource.setrlimit(resource.RLIMIT_CORE, (most, most))

    process = subprocess.Popen(
        [OPDIFF, "run", *run, "--repeat", "100000", "--threads", "2", *flags],
        stderr=subprocess.PIPE,
        text=True,
        cwd=folder,
        preexec_fn=prepare,
    )
    stat = ROOT / f"/proc/{process.pid}/stat"
    while int(stat.read_text().split()[13]) < os.sysconf("SC_CLK_TCK") / 2:
        assert process.poll() is None
        time.sleep(0.02)
    return process


@pytest.mark.parametrize(
    ("death", "words"),
    [
        (signal.SIGINT, "interrupted"),
        (signal.SIGTERM, "stopped by SIGTERM"),
        (signal.SIGSEGV, "crashed with SIGSEGV"),
        (signal.SIGABRT, "aborted"),
    ],
)
def test_the_last_line_names_the_op_and_no_draft_is_left(death, words, tmp_path):
    process = start_long_op(tmp_path, "--trace", "trace.h5")
    assert list(tmp_path.glob(".opdiff-*"))
    process.send_signal(death)
    assert (
        process.communicate()[1].splitlines()[-1] == f"opdiff: {words} while running slow (MatMul)"
    )
    assert process.returncode == -death
    assert {path.name for path in tmp_path.iterdir()} == {"graph.pbtxt", "inputs.npz"}


def test_a_core_file_names_the_op_even_if_a_worker_thread_crashed(tmp_path):
    (folder := tmp_path / "cores").mkdir()
    process = start_long_op(folder)
    # Linux offers a signal first to the thread whose number was given.
    worker = max(int(task.name) for task in (ROOT / f"/proc/{process.pid}/task").iterdir())
    os.kill(worker, signal.SIGSEGV)
    process.communicate()
    cores = list(folder.glob("core*"))
    if not cores:
        pytest.skip("this machine keeps its core files elsewhere, or writes none")
    text = output_of([*GDB, *HELPERS, "-ex", "bt 6", "-ex", "opdiff op", OPDIFF, cores[0]])
    cores[0].unlink()
    assert re.search(r'died_in \(op=.*"slow", type=.*"MatMul"', text)
    assert text.endswith("slow (MatMul)\n")


def test_a_backtrace_from_inside_a_kernel_names_the_op(tmp_path):
    run = fp16_case(tmp_path, [node("product", "MatMul", "x", "x")], np.ones((64, 64)))
    steps = [
        "-ex",
        "start",
        "-ex",
        "break cblas_sgemm",
        "-ex",
        "continue",
        "-ex",
        "bt",
        "-ex",
        "opdiff op",
    ]
    text = output_of([*GDB, *HELPERS, *steps, "--args", OPDIFF, "run", *run])
    assert re.search(r'run_op.* \(op=\w+ "product", type=\w+ "MatMul"', text)
    assert text.endswith("product (MatMul)\n")


def test_the_last_line_of_a_cuda_error_names_the_op(tmp_path):
    run = fp16_case(tmp_path, [node("product", "MatMul", "x", "x")], np.ones((2, 2)))
    faulty = STANDIN | {"OPDIFF_STANDIN_FAULT": "launch"}
    done = opdiff("run", *run, "--target", "cuda", environment=faulty)
    assert done.returncode == 3
    assert done.stderr.splitlines()[-1] == "opdiff: the GPU failed while running product (MatMul)"
