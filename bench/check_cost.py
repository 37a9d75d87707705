"""What judging PyTorch's own kernels costs, in CPU time on one thread.

    python bench/check_cost.py [gpt2] [resnet18] [smollm] [memory] [--rounds N]

A training step is timed plain, with every op repeated in FP64, and under `watch(check=True)`.
`opdiff.check` on SmolLM2 is timed beside the same call through an export to ONNX.
"""

import argparse
import contextlib
import functools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

import opdiff
from opdiff import library
from opdiff.case import Request
from opdiff.job import Job
from opdiff.jobs import live_model
from timing import memory_of

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
Step = Callable[[], None]


class Repeating(TorchDispatchMode):
    """The least that any check against FP64 must do."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def widened(x: Any) -> Any:
            is_float = isinstance(x, torch.Tensor) and x.is_floating_point()
            return x.double() if is_float else x.clone() if isinstance(x, torch.Tensor) else x

        if not func.is_view and torch.Tag.nondeterministic_seeded not in func.tags:
            func(*tree_map(widened, args), **tree_map(widened, kwargs or {}))
        return func(*args, **(kwargs or {}))


def gpt2() -> tuple[Any, Callable[[], Any]]:
    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2").train()
    tokens = torch.randint(50_000, (2, 128))
    return model, lambda: model(input_ids=tokens, labels=tokens).loss


def resnet18() -> tuple[Any, Callable[[], Any]]:
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).train()
    images, labels = torch.randn(8, 3, 224, 224), torch.randint(1000, (8,))
    return model, lambda: torch.nn.functional.cross_entropy(model(images), labels)


def step_of(model: Any, loss: Callable[[], Any], updates: bool) -> Step:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def step() -> None:
        loss().backward()
        if updates:
            optimizer.step()
        optimizer.zero_grad()

    return step


def seconds_of(work: Callable[[], Any]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def time_steps(name: str, step: Step, rounds: int) -> None:
    variants: dict[str, Callable[[], Any]] = {
        "plain": contextlib.nullcontext,
        "each op again in FP64": Repeating,
        "watch(check=True)": lambda: opdiff.watch(check=True),
    }

    def run(context: Callable[[], Any]) -> None:
        with context() as watch:
            step()
        if isinstance(watch, opdiff.Watch) and not watch.report.agrees:
            raise SystemExit(watch.report.text)

    step()
    times = [
        [seconds_of(functools.partial(run, x)) for x in variants.values()] for _ in range(rounds)
    ]
    medians = [statistics.median(column) for column in zip(*times, strict=True)]
    for variant, median in zip(variants, medians, strict=True):
        print(f"{name:34} {variant:22} {median:6.2f} s  {median / medians[0]:.1f}x", flush=True)


def time_check(rounds: int) -> None:
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32).eval()
    inputs = {"input_ids": torch.randint(49_000, (1, 32)), "use_cache": False}

    def exported() -> None:
        with tempfile.TemporaryDirectory() as folder:
            library.judge(Job("run", live_model([Request(model, inputs)], {}, Path(folder))))

    variants = {"by a tape": lambda: opdiff.assert_agrees(model, inputs), "by an export": exported}
    for variant, work in variants.items():
        median = statistics.median(seconds_of(work) for _ in range(rounds))
        print(f"check on SmolLM2-135M, 32 tokens, {variant:13} {median:6.2f} s", flush=True)


def own_peak(limit: str) -> None:
    """Of a checked GPT-2 pass, in a process of its own. Pages of files are not its own."""
    child = subprocess.Popen([sys.executable, __file__, "--limit", limit])
    peak = 0
    while child.poll() is None:
        peak = max(peak, memory_of(child.pid)[1])
        time.sleep(0.02)
    print(f"GPT-2, --max-memory {limit:5}: {peak / 2**30:.1f} GiB, exit code {child.returncode}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["gpt2", "resnet18", "smollm", "memory"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--limit", help=argparse.SUPPRESS)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    if options.limit:
        step = step_of(*gpt2(), updates=False)
        limit = None if options.limit == "none" else options.limit
        with (
            contextlib.nullcontext()
            if limit == "plain"
            else opdiff.watch(check=True, max_memory=limit) as watch
        ):
            step()
        sys.exit(0 if watch is None or watch.report.agrees else watch.report.text)
    for name, make in (("gpt2", gpt2), ("resnet18", resnet18)):
        if name in options.parts:
            model, loss = make()
            time_steps(f"{name}, forward and backward", step_of(model, loss, False), options.rounds)
            time_steps(f"{name}, with AdamW", step_of(model, loss, True), options.rounds)
    if "smollm" in options.parts:
        time_check(options.rounds)
    for limit in ("plain", "none", "6G") if "memory" in options.parts else ():
        own_peak(limit)


if __name__ == "__main__":
    main()
