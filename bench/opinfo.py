"""Judges PyTorch's own test samples, forward and backward, on the CPU's kernels.

    python bench/opinfo.py [--samples N] [--every N] [--types fp16,bf16] [--only GLOB] [--verbose]

It fails if an op is accused that is not among the known faults, if a known fault is missed, or if
under 95% of the samples are judged whole.
"""

import argparse
import collections
import fnmatch
import itertools
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import opdiff

TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}
# python/tests/live/test_live_pytorch_faults.py has the proof of each.
KNOWN_FAULTS = {
    "grid_sampler_2d",
    "grid_sampler_3d",
    "matrix_exp",
    "nn.functional.grid_sample",
    "nn.functional.soft_margin_loss",
}
# Their results are uninitialised memory, they need a GPU, or they give only uint64.
LEFT_OUT = ("*empty*", "jiterator_*", "hash_tensor")
# Of a sample that only makes a view, or draws random numbers.
NO_KERNEL = "opdiff can compute none of the recorded tensors"


def check(op: Any, sample: Any) -> opdiff.Report | None:
    """None if PyTorch refuses the sample, or if it gives no tensor."""
    leaves, nesting = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [at for at, x in enumerate(leaves) if isinstance(x, torch.Tensor)]

    def call(*tensors: Any) -> list[Any]:
        given = dict(zip(places, tensors, strict=True))
        first, args, kwargs = tree_unflatten(
            [given.get(at, x) for at, x in enumerate(leaves)], nesting
        )
        results = [
            x for x in tree_leaves(op(first, *args, **kwargs)) if isinstance(x, torch.Tensor)
        ]
        ends = [x for x in results if x.requires_grad and x.layout is torch.strided]
        wanted = [x for x in tensors if x.requires_grad]
        if ends and wanted:
            torch.autograd.grad(
                ends, wanted, [torch.randn_like(x) for x in ends], allow_unused=True
            )
        return results

    tensors = tuple(leaves[at] for at in places)
    try:
        if not any(
            x.numel()
            for x in call(*(x.detach().clone().requires_grad_(x.requires_grad) for x in tensors))
        ):
            return None
    except Exception:
        return None
    return opdiff.check(call, tensors, threads=1)


def outcome_of(report: opdiff.Report) -> str:
    culprit = report.culprit
    # Some kernels give inf or NaN where the exact result is well within range.
    if culprit and (
        culprit.cause in ("wrong-result", "layout") or "an intermediate value" in culprit.summary
    ):
        return "accused"
    return (
        "partly judged" if report.data["not_judged"] or report.verdict == "incomplete" else "judged"
    )


def samples_of(op: Any, dtype: Any, most: int) -> Iterator[Any]:
    if dtype in op.supported_dtypes("cpu"):
        has_backward = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
        yield from itertools.islice(
            op.sample_inputs("cpu", dtype, requires_grad=has_backward), most
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000, help="the most of each op and type")
    parser.add_argument("--every", type=int, default=1, help="take every Nth op, and the faulty")
    parser.add_argument("--types", default="fp16,bf16")
    parser.add_argument("--only", default="*")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    ops = [
        op
        for at, op in enumerate(op_db)
        if (at % options.every == 0 or op.name in KNOWN_FAULTS)
        and any(fnmatch.fnmatch(op.name, glob) for glob in options.only.split(","))
        and not any(fnmatch.fnmatch(op.name, glob) for glob in LEFT_OUT)
    ]
    counts: collections.Counter[str] = collections.Counter()
    causes: collections.Counter[str] = collections.Counter()
    names: dict[str, set[str]] = collections.defaultdict(set)
    for op, kind in itertools.product(ops, options.types.split(",")):
        shown = set()
        for sample in samples_of(op, TYPES[kind], options.samples):
            try:
                report = check(op, sample)
                if report is None or report.data["obstacle"] == NO_KERNEL:
                    continue
                outcome, details = outcome_of(report), report.text
            except Exception as error:
                report, outcome, details = None, "failed", repr(error)
            counts[outcome] += 1
            names[outcome].add(op.name)
            if report is not None and report.culprit and outcome != "accused":
                outcome = report.culprit.cause
                causes[outcome] += 1
            if options.verbose and outcome != "judged" and outcome not in shown:
                shown.add(outcome)
                print(
                    f"=== {outcome}: {op.full_name} {kind} {sample.summary()}\n{details}",
                    flush=True,
                )
    total = counts.total()
    share = (counts["judged"] + counts["accused"]) / total
    print(f"{total} samples of {len(set().union(*names.values()))} ops: {share:.1%} judged whole")
    for outcome in ("accused", "partly judged", "failed"):
        listed = ", ".join(sorted(names[outcome])) or "no op"
        print(f"{outcome}: {counts[outcome]} samples of {listed}")
    print(f"Inside their bounds, but over the tolerance or NaN in FP64 too: {dict(causes)}")
    expected = KNOWN_FAULTS & {op.name for op in ops}
    return int(names["accused"] != expected or share < 0.95 or counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
