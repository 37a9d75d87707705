"""`opdiff watch`"""

import argparse
import functools
import importlib.util
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from opdiff.errors import InputError
from opdiff.watching import program, ranks, report_files
from opdiff.watching.block import Diverged, Watch
from opdiff.watching.settings import Settings, choosing_steps

_EXIT_CODES = {"agree": 0, "diverged": 1, "incomplete": 3}
_BAD_INPUT = 2
_HDF5_SIGNATURE = b"\x89HDF"


def _step(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number from 0, but found {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="opdiff watch",
        usage="opdiff watch [FLAGS] SCRIPT [ARGS]\n       opdiff watch [FLAGS] -m MODULE [ARGS]\n"
        "       opdiff watch [FLAGS] TRACE",
        description="Run an unchanged PyTorch or TensorFlow program, and name the step, the op and "
        "the line at which it goes wrong. Given a trace, run its culprit again.",
        epilog="The exit code is 0 if all is sound, 1 if the program diverged, 2 for bad usage, "
        "and 3 if the program failed for a reason of its own or could not be seen whole.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    add("--no-stop", dest="stop", action="store_false", help="go on after inf or NaN")
    add("--allow", action="append", default=[], metavar="GLOB",
        help="these modules, functions or ops are meant as they are; repeatable")  # fmt: skip
    add("--check", action="store_true", help="also judge each step's kernels against FP64")
    add("--check-every", type=_step, metavar="N", help="check every Nth step")
    add("--check-steps", metavar="A:B", help="check the steps from A up to, but not, B")
    add("--max-memory", metavar="SIZE", help="the most that a check may hold, such as 4G")
    add("--reproducer", metavar="DIR", help="write a faulty kernel's call as a script with data")
    add("--from-step", type=_step, default=0, metavar="N", help="run unwatched until step N")
    add("--once-a-step", action="store_true", help="read results once a step, as on a GPU")
    add("--break", dest="breaks", action="store_true", help="stop in pdb or gdb at the culprit")
    for name, kind in (
        ("json", "JSON"),
        ("html", "HTML"),
        ("junit", "JUnit XML"),
        ("sarif", "SARIF"),
    ):
        add(f"--{name}", metavar="FILE", help=f"write the report as {kind}; - is standard output")
    add("--baseline", metavar="REPORT", help="exit with 1 only for a fault that this JSON lacks")
    add("--no-source", dest="source", action="store_false", help="leave out the text of lines")
    add("--trace", metavar="FILE", help="save the culprit's op and operands, to run them again")
    add("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def _replay(watch: Watch, path: str) -> Callable[[], None]:
    from opdiff.watching.pytorch import reproducer

    saved = reproducer.load(path)
    return lambda: watch.replay(saved.run)


def _runner(watch: Watch, is_module: bool, name: str, arguments: list[str]) -> Callable[[], None]:
    if is_module:
        sys.path[0] = str(Path.cwd())
        if not name.partition(".")[0] or importlib.util.find_spec(name.partition(".")[0]) is None:
            raise InputError(f"there is no module named {name}")
        return functools.partial(program.run_module, name, arguments)
    try:
        with Path(name).open("rb") as file:
            is_trace = file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE
    except OSError as error:
        launchers = {"python": "leave it out", "torchrun": "use `torchrun -m opdiff watch SCRIPT`"}
        hint = launchers.get(name.rstrip("3"))
        advice = f"; expected a script here, so {hint}" if hint else ""
        raise InputError(f"cannot read {name}: {error.strerror}{advice}") from None
    if is_trace and importlib.util.find_spec("torch") is not None:
        return _replay(watch, name)
    return functools.partial(program.run_script, name, arguments)


def _end_gently_when_terminated() -> None:
    """A scheduler or torchrun ends a job with SIGTERM, and the report so far is still wanted."""
    process = os.getpid()

    def interrupt(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_IGN if os.getpid() == process else signal.SIG_DFL)
        if os.getpid() != process:
            signal.raise_signal(number)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)


def _run(watch: Watch, run: Callable[[], None]) -> None:
    process = os.getpid()
    watch.__enter__()
    _end_gently_when_terminated()
    failure = None
    try:
        run()
    except BaseException as error:
        if os.getpid() != process or (isinstance(error, InputError) and watch.is_replay):
            raise
        failure = error
    if os.getpid() != process:
        sys.exit(0)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if failure is not None and not isinstance(failure, Diverged):
        program.show_failure(failure)
    watch.__exit__(type(failure), failure, None)


def _show(facts: Any, is_whole: bool = True) -> None:
    stream = sys.__stderr__
    if stream is not None:
        text = facts.text(stream.isatty() and not os.environ.get("NO_COLOR"))
        sys.stdout.flush()
        stream.write(text if is_whole else text.partition("\n")[0] + "\n")
        stream.flush()


def _show_among_ranks(watch: Watch) -> None:
    facts = watch.facts
    try:
        merged = ranks.merged_if_last(facts)
    except RuntimeError:
        merged = None
    if merged is None:
        _show(facts, facts.verdict == "diverged" and not facts.has_received_its_fault)
    else:
        merged = watch.as_asked(merged)
        report_files.write(watch.settings, merged)
        _show(merged)


def watch_command(arguments: list[str]) -> int:
    parser = _parser()
    options = vars(parser.parse_args(arguments))
    words, is_module = options.pop("words"), options.pop("is_module")
    words = words[1:] if words[:1] == ["--"] else words
    if not words:
        parser.error("expected a module" if is_module else "expected a script")
    options["allow"] = tuple(options["allow"])
    every, steps = options.pop("check_every"), options.pop("check_steps")
    try:
        watch = Watch(choosing_steps(Settings(**options), every, steps), words[0])
    except InputError as error:
        parser.error(str(error))
    try:
        _run(watch, _runner(watch, is_module, words[0], words[1:]))
        if ranks.can_merge(watch.facts):
            _show_among_ranks(watch)
        else:
            _show(watch.facts)
    except (InputError, OSError) as error:
        if watch.facts is not None:
            _show(watch.facts)
        print(f"error: {error}", file=sys.stderr)
        return _BAD_INPUT
    facts = watch.facts
    # Only the rank that made the fault can tell whether the baseline has it.
    if watch.settings.baseline and ranks.can_merge(facts) and facts.has_received_its_fault:
        return 0
    return _EXIT_CODES[facts.outcome]
