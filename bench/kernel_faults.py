"""Plants faults in the kernels of real training steps, and counts those blamed on their op.

    python bench/kernel_faults.py [--count 500] [gpt2] [resnet18] [smollm]

A dispatch mode beneath the watch stands for a faulty back end: it spoils the result of one call,
chosen at random among all that give floats, in one of the ways in which real kernels have failed.
The steps take turns between FP32, and autocast to FP16 and BF16. Each model is cut to its first
layers, with their trained weights, and the language models to a part of their vocabulary.
"""

import argparse
import collections
import contextlib
import copy
import random
import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

import opdiff

WORDS = 1024


def rows(y: Any) -> Any:
    return y.reshape(-1, y.shape[-1])


def one_element(y: Any) -> Any:
    flat = y.flatten().clone()
    flat[flat.abs().argmax()] *= -1
    return flat


FAULTS: dict[str, Callable[[Any], Any]] = {
    "the last quarter is not written": lambda y: (
        y.flatten() * (torch.arange(y.numel()) < 0.75 * y.numel())
    ),
    "the last column is doubled": lambda y: torch.cat([rows(y)[:, :-1], 2 * rows(y)[:, -1:]], 1),
    "all is a quarter too large": lambda y: y * 1.25,
    "an index is off by one": lambda y: y.flatten().roll(1),
    "the largest element has the wrong sign": one_element,
    "one element is NaN": lambda y: y.flatten().index_fill(
        0, torch.tensor([y.numel() // 2]), torch.nan
    ),
}


def is_kernel(func: Any) -> bool:
    name = func._schema.name
    is_random = torch.Tag.nondeterministic_seeded in func.tags and "attention" not in name
    return not (
        func.is_view or is_random or "empty" in name or "_unsafe_view" in name or "lift" in name
    )


class Backend(TorchDispatchMode):
    """Counts the calls of the program, and spoils one."""

    def __init__(self, chosen: int = -1, fault: Callable[[Any], Any] | None = None) -> None:
        super().__init__()
        self.calls = 0
        self.chosen, self.fault = chosen, fault
        self.spoilt: tuple[str, Any] | None = None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        y = (
            next((x for x in result if x is not None), None)
            if isinstance(result, tuple)
            else result
        )
        if not (
            is_kernel(func) and isinstance(y, torch.Tensor) and y.is_floating_point() and y.dim()
        ):
            return result
        self.calls += 1
        if self.calls - 1 == self.chosen and self.fault is not None and y.numel():
            wrong = self.fault(y).reshape(y.shape)
            # A fault that changes nothing of note, as in a tensor of zeros, is none.
            change = (
                (wrong.double() - y.double()).abs().nan_to_num(torch.inf, torch.inf)[y.isfinite()]
            )
            if change.numel() and change.max() > 0.1 * y.nan_to_num(0, 0, 0).abs().max():
                self.spoilt = (func.overloadpacket.__name__, y.copy_(wrong).clone())
        return result


def language_model(name: str, layers: str) -> Callable[[], Any]:
    model = transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, **{layers: 1}
    )
    model.resize_token_embeddings(WORDS)
    model.train()

    def loss() -> Any:
        model.zero_grad()
        tokens = torch.randint(WORDS, (2, 12))
        return model(input_ids=tokens, labels=tokens, use_cache=False).loss

    return loss


def resnet18() -> Callable[[], Any]:
    import timm

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).train()
    model.layer3 = model.layer4 = torch.nn.Identity()
    model.fc = torch.nn.Linear(128, 10)
    statistics = copy.deepcopy(dict(model.named_buffers()))

    def loss() -> Any:
        model.zero_grad()
        # An earlier fault may have spoiled the running statistics. NumPy's writes are no kernels.
        for name, buffer in model.named_buffers():
            buffer.numpy()[...] = statistics[name].numpy()
        return torch.nn.functional.cross_entropy(
            model(torch.randn(4, 3, 32, 32)), torch.randint(10, (4,))
        )

    return loss


MODELS: dict[str, Callable[[], Callable[[], Any]]] = {
    "gpt2": lambda: language_model("openai-community/gpt2", "n_layer"),
    "resnet18": resnet18,
    "smollm": lambda: language_model("HuggingFaceTB/SmolLM2-135M-Instruct", "num_hidden_layers"),
}


def watched_step(loss: Callable[[], Any], dtype: Any, backend: Backend) -> opdiff.Report:
    torch.manual_seed(0)
    with backend, opdiff.watch(check=True, stop=False) as watch:
        with torch.autocast("cpu", dtype) if dtype else contextlib.nullcontext():
            value = loss()
        (value * (256 if dtype is torch.float16 else 1)).backward()
    return watch.report


def is_blamed(report: opdiff.Report, op: str, result: Any) -> bool:
    """The culprit must be that very call, which its recorded values tell."""
    culprit = report.data["culprit"]
    if (
        not culprit
        or not culprit["check"]
        or culprit["type"] != op
        or culprit["cause"] not in ("wrong-result", "layout")
    ):
        return False
    seen = culprit["check"]["culprit"]
    (tensor, *_) = next(x for x in culprit["check"]["ops"] if x["name"] == seen["op"])["outputs"]
    finite = result[result.isfinite()].double()
    scale = float(finite.abs().max()) if finite.numel() else 0
    return (
        not finite.numel() or abs(tensor["target"]["mean"] - float(finite.mean())) <= 1e-6 * scale
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--count", type=int, default=500)
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    chance = random.Random(0)
    steps, alarms = [], 0
    for name in options.models:
        loss = MODELS[name]()
        for dtype in (None, torch.float16, torch.bfloat16):
            counter = Backend()
            report = watched_step(loss, dtype, counter)
            alarms += not report.agrees
            outcome = "agrees" if report.agrees else report.text
            print(f"{name}, {dtype or torch.float32}, {counter.calls} calls: {outcome}")
            steps.append((name, loss, dtype, counter.calls))
    planted: collections.Counter[str] = collections.Counter()
    found: collections.Counter[str] = collections.Counter()
    while planted.total() < options.count:
        name, loss, dtype, calls = steps[planted.total() % len(steps)]
        kind = chance.choice(list(FAULTS))
        backend = Backend(chance.randrange(calls), FAULTS[kind])
        report = watched_step(loss, dtype, backend)
        if backend.spoilt is None:
            continue
        planted[kind] += 1
        if is_blamed(report, *backend.spoilt):
            found[kind] += 1
        else:
            size = float(backend.spoilt[1].float().nan_to_num(0, 0, 0).abs().max())
            print(f"missed in {name}, {dtype}, {backend.spoilt[0]} up to {size:.2g}: {kind}")
            print(" ", report.text.splitlines()[0], flush=True)
    for kind in FAULTS:
        print(f"{kind:40} {found[kind]:3} of {planted[kind]}")
    print(f"{found.total()} of {planted.total()} blamed on their op; {alarms} false alarms")
    return int(alarms > 0 or found.total() < 0.99 * planted.total())


if __name__ == "__main__":
    sys.exit(main())
