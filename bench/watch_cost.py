"""What `opdiff.watch()` costs a training step, and how much memory it takes over 10,000 steps.

    python bench/watch_cost.py [gpt2] [resnet50] [memory]

The variants of a step take turns in one process, and each is given by the median of its CPU time.
"""

import argparse
import contextlib
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

import opdiff

Step = Callable[[], None]

VARIANTS: dict[str, Callable[[], Any]] = {
    "plain": contextlib.nullcontext,
    "opdiff.watch()": opdiff.watch,
    "opdiff.watch(from_step=1000)": lambda: opdiff.watch(from_step=1000),
    "detect_anomaly": torch.autograd.detect_anomaly,
}


def training_step(model: Any, **batch: Any) -> Step:
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=1e-5)

    def step() -> None:
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def gpt2() -> Step:
    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    tokens = torch.randint(50_000, (2, 128))
    return training_step(model, input_ids=tokens, labels=tokens)


def resnet50() -> Step:
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    images, labels = torch.randn(8, 3, 224, 224), torch.randint(1000, (8,))
    return training_step(model, pixel_values=images, labels=labels)


def compare(name: str, step: Step, rounds: int) -> None:
    seconds: dict[str, list[float]] = {variant: [] for variant in VARIANTS}
    step()
    for _ in range(rounds):
        for variant, context in VARIANTS.items():
            with context() as watch:
                if variant == "opdiff.watch()":
                    # The first watched step also reads each weight once.
                    step()
                start = time.process_time()
                step()
                seconds[variant].append(time.process_time() - start)
            if variant == "opdiff.watch()" and not watch.report.agrees:
                raise SystemExit(watch.report.text)
    plain = statistics.median(seconds["plain"])
    for variant, times in seconds.items():
        median = statistics.median(times)
        spread = f"{min(times):.2f} to {max(times):.2f}"
        print(f"{name:9} {variant:29} {median:5.2f} s ({spread})  {median / plain:.2f}x")


def resident_mebibytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


def memory() -> None:
    layers = torch.nn.Linear(16, 32), torch.nn.GELU(), torch.nn.Linear(32, 4)
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    scaler = torch.amp.GradScaler("cpu", growth_interval=50)
    with opdiff.watch() as watch:
        for step in range(1, 10_001):
            x = torch.randn(8, 16)
            with torch.autocast("cpu", torch.float16):
                loss = torch.nn.functional.mse_loss(model(x), x[:, :4])
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
            if step in (1000, 2000, 5000, 10_000):
                print(f"memory after {step:6} steps: {resident_mebibytes():.1f} MiB")
    print(watch.report.text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["gpt2", "resnet50", "memory"])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    warnings.filterwarnings("ignore", "Anomaly Detection")
    for name, make in (("gpt2", gpt2), ("resnet50", resnet50)):
        if name in options.parts:
            compare(name, make(), options.rounds)
    if "memory" in options.parts:
        memory()


if __name__ == "__main__":
    main()
