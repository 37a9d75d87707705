"""Counts false alarms of `opdiff.watch()` on real programs, and planted faults that it locates.

    python bench/watch_accuracy.py alarms
    python bench/watch_accuracy.py faults [--count 200]

A fault is a few lines that are hooked in after a module, both chosen at random. It counts as found
only if the culprit is the line that ends in `# fault`.
"""

import argparse
import collections
import contextlib
import copy
import inspect
import random
import time
import warnings
from collections.abc import Callable
from typing import Any

import torch
import transformers

import opdiff
from watch_programs import PROGRAMS, Program

Fault = Callable[[Any], Any]


def narrow_cast(x: Any) -> Any:
    scale = 1e6 / x.detach().float().abs().max()
    stored = (x.float() * scale).half()  # fault
    return stored.float() / scale


def square_in_a_norm(x: Any) -> Any:
    size = x.detach().float().square().mean().sqrt()
    y = (x.float() * (400 / size)).clamp(-6e4, 6e4).half()
    square = y * y  # fault
    return y * square.mean().rsqrt() * size


def overflow_in_place(x: Any) -> Any:
    gain = torch.full((4,), 300.0, dtype=torch.half)
    gain[1:3].mul_(300)  # fault
    return x * (gain.float().mean() / 45150)


def unshifted_exponential(x: Any) -> Any:
    weights = (x.float() * (200 / x.detach().float().abs().max())).abs().exp()  # fault
    return x * (weights / weights.sum()).sum()


def logarithm_of_negatives(x: Any) -> Any:
    centred = x.float() - x.float().mean()
    return x + 1e-3 * centred.log()  # fault


def mean_of_nothing(x: Any) -> Any:
    mask = torch.zeros_like(x)
    return x + (x * mask).sum() / mask.sum()  # fault


def row_of_masks(x: Any) -> Any:
    masked = x.masked_fill(torch.ones_like(x, dtype=torch.bool), -torch.inf)
    return x + masked.softmax(-1)  # fault


def lost_epsilon(x: Any) -> Any:
    padding = torch.zeros_like(x, dtype=torch.half)
    size = padding.abs() + 1e-8  # fault
    return x + padding / size


def unwritten_bias(x: Any) -> Any:
    bias = torch.empty(x.shape[-1], dtype=x.dtype)  # fault
    bias[: len(bias) // 2] = 0
    return x + bias


def root_of_zero(x: Any) -> Any:
    distance = (x.float() - x.float().detach()).square()
    return x + distance.sqrt()  # fault


def unused_branch(x: Any) -> Any:
    centred = x.float() - x.float().mean()
    root = centred.sqrt()  # fault
    return x + 1e-3 * torch.where(centred > 0, root, 0)


FORWARD: list[Fault] = [
    *(narrow_cast, square_in_a_norm, overflow_in_place, unshifted_exponential),
    *(logarithm_of_negatives, mean_of_nothing, row_of_masks, lost_epsilon, unwritten_bias),
]
BACKWARD: list[Fault] = [root_of_zero, unused_branch]


def run(program: Program, model: Any, **options: Any) -> tuple[Any, opdiff.Report]:
    torch.manual_seed(0)
    result, watch = None, opdiff.watch(**options)
    with contextlib.suppress(opdiff.Diverged), watch:
        result = program.run(model)
    return result, watch.report


def count_alarms(programs: dict[str, Program], once_a_step: bool) -> None:
    for name, program in programs.items():
        torch.manual_seed(0)
        model = program.load()
        torch.manual_seed(0)
        alone = program.run(copy.deepcopy(model))
        result, report = run(program, model, once_a_step=once_a_step)
        is_same = result is not None and torch.equal(alone, result)
        steps, skipped = report.data["steps"], report.data["skipped_steps"]
        facts = f"{steps} steps, {skipped} skipped, {len(report.findings)} suspects"
        print(f"{name:27} {report.verdict}, {facts}, same result: {is_same}", flush=True)
        if not report.agrees:
            print(report.text)


def places_in(model: Any) -> list[str]:
    """The layers whose result the program uses: all but BERT's pooler."""
    kinds = ("Linear", "Conv1D", "Conv1d", "Conv2d", "Norm", "Norm2d")
    return [
        name
        for name, module in model.named_modules()
        if type(module).__name__.endswith(kinds) and "pooler" not in name
    ]


def plant(program: Program, original: Any, chance: random.Random, once_a_step: bool) -> str:
    # A loss scaler skips the steps that a backward fault spoils, until its scale has collapsed.
    has_backward = program.trains and not program.has_scaler
    fault = chance.choice(FORWARD + BACKWARD * 2 if has_backward else FORWARD)
    model = copy.deepcopy(original) if program.trains else original
    place = chance.choice(places_in(model))
    hook = model.get_submodule(place).register_forward_hook(lambda _, __, x: fault(x).to(x.dtype))
    start = time.process_time()
    report = run(program, model, once_a_step=once_a_step)[1]
    hook.remove()
    lines, first = inspect.getsourcelines(fault)
    line = first + next(at for at, text in enumerate(lines) if text.rstrip().endswith("# fault"))
    outcome = "missed"
    if report.culprit is not None:
        source = report.culprit.source
        outcome = "exact" if (source.file, source.line) == (__file__, line) else "elsewhere"
    seconds = time.process_time() - start
    print(f"  {outcome:9} {fault.__name__} after {place} ({seconds:.1f} s)", flush=True)
    if outcome != "exact":
        print(report.text)
    return outcome


def count_faults(programs: dict[str, Program], count: int, seed: int, once_a_step: bool) -> None:
    outcomes: collections.Counter[str] = collections.Counter()
    for at, (name, program) in enumerate(programs.items()):
        print(name, flush=True)
        model, chance = program.load(), random.Random(f"{name} {seed}")
        for _ in range(at, count, len(programs)):
            outcomes[plant(program, model, chance, once_a_step)] += 1
    print(dict(outcomes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["alarms", "faults"])
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the programs whose names hold this text")
    parser.add_argument("--once-a-step", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    programs = {name: each for name, each in PROGRAMS.items() if options.only in name}
    if options.part == "alarms":
        count_alarms(programs, options.once_a_step)
    else:
        count_faults(programs, options.count, options.seed, options.once_a_step)


if __name__ == "__main__":
    main()
