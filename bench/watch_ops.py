"""Runs PyTorch's own samples of each op, with its gradient, alone and under `opdiff.watch()`.

    pip install expecttest && python bench/watch_ops.py

It lists each op whose bits differ, and each on which opdiff itself fails.
"""

import gc
import itertools
import warnings
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

import opdiff


def tensors_in(value: Any) -> list[Any]:
    return [each for each in tree_leaves(value) if isinstance(each, torch.Tensor)]


def fresh(item: Any) -> Any:
    is_tensor = isinstance(item, torch.Tensor)
    return item.detach().clone().requires_grad_(item.requires_grad) if is_tensor else item


def results_and_gradients(op: Any, sample: Any) -> list[Any]:
    torch.manual_seed(0)
    sample = sample.transform(fresh)
    results = tensors_in(op(sample.input, *sample.args, **sample.kwargs))
    inputs = [each for each in tensors_in((sample.input, sample.args)) if each.requires_grad]
    outputs = [each for each in results if each.requires_grad]
    if not inputs or not outputs:
        return results
    seeds = [torch.ones_like(each) * 0.7 for each in outputs]
    return results + tensors_in(torch.autograd.grad(outputs, inputs, seeds, allow_unused=True))


def outcome_of(op: Any, dtype: Any, once_a_step: bool) -> str:
    has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    try:
        samples = list(itertools.islice(op.sample_inputs("cpu", dtype, has_gradient), 6))
        samples = samples[1::2] or samples
        alone = [results_and_gradients(op, each) for each in samples]
    except Exception:
        return "fails alone"
    # A watch looks through all objects for optimisers, and PyTorch's tests have made millions.
    gc.freeze()
    with opdiff.watch(allow="*", once_a_step=once_a_step) as watch:
        watched = [results_and_gradients(op, each) for each in samples]
    if any(gap["kind"] == "failure" for gap in watch.report.data["not_judged"]):
        return "opdiff fails"
    try:
        torch.testing.assert_close(watched, alone, rtol=0, atol=0, equal_nan=True)
    except AssertionError:
        return "differs"
    return "same"


def main() -> None:
    warnings.simplefilter("ignore")
    ops = [op for op in op_db if "jiterator" not in op.name and "empty" not in op.name]
    for dtype, once_a_step in ((torch.float32, False), (torch.float16, True)):
        supported = [op for op in ops if dtype in op.supported_dtypes("cpu")]
        outcomes = [(op.name, outcome_of(op, dtype, once_a_step)) for op in supported]
        others = [each for each in outcomes if each[1] != "same"]
        print(f"{dtype}: {len(outcomes) - len(others)} ops are the same; the others: {others}")


if __name__ == "__main__":
    main()
