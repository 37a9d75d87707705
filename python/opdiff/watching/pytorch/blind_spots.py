"""What runs behind a dispatch mode's back. Each is either made visible, or reported."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch

from opdiff.watching.engine import engine
from opdiff.watching.patches import Patches
from opdiff.watching.pytorch.mode import Mode

# Takes the kind of a gap, and its name.
AddGap = Callable[[Any, str], None]
# Takes a kernel's name, its arguments by their names, and the function that launches it.
RunKernel = Callable[[str, dict[str, Any], Callable[[], Any]], Any]


def _is_called_from(package: str) -> bool:
    frame: Any = sys._getframe(1)
    while frame is not None and not frame.f_globals.get("__name__", "").startswith(package):
        frame = frame.f_back
    return frame is not None


def _run_compiled_code_eagerly(patches: Patches, add_gap: AddGap, frames: Any) -> None:
    choose = frames._callback_from_stance

    def choose_eager(callback: Any) -> Any:
        # `torch.cond` and `flex_attention` use the compiler only to trace their own operands.
        if callback and _is_called_from("torch._higher_order_ops"):
            return callback
        if callback and not _is_called_from("torch.nn.attention.flex_attention"):
            add_gap(engine.GapKind.compiled, "torch.compile")
        return choose(callback)

    # What those two compile must not include the handler that their ops pass through.
    skip = frames.FrameAction.SKIP
    frames.set_code_exec_strategy(
        Mode.__torch_dispatch__.__code__, frames.FrameExecStrategy(skip, skip)
    )
    # Without this stance, `fullgraph=True` would raise under a dispatch mode.
    patches.replace(frames, "_stance", frames.DynamoStance("force_eager"))
    patches.replace(frames, "_callback_from_stance", choose_eager)


def _watch_launches(patches: Patches, run_kernel: RunKernel, kernel_class: Any) -> None:
    launch = kernel_class.run

    @functools.wraps(launch)
    def run(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("warmup"):
            return launch(kernel, *args, **kwargs)
        arguments = dict(zip(kernel.arg_names, args, strict=False)) | kwargs
        return run_kernel(kernel.fn.__name__, arguments, lambda: launch(kernel, *args, **kwargs))

    patches.replace(kernel_class, "run", run)


def cover(patches: Patches, add_gap: AddGap, run_kernel: RunKernel) -> None:
    def gap(kind: Any, name: str) -> Callable[..., None]:
        return lambda *args, **kwargs: add_gap(kind, name)

    patches.once_imported(
        "torch._dynamo", lambda x: _run_compiled_code_eagerly(patches, add_gap, x.eval_frame)
    )
    patches.once_imported(
        "triton.runtime.jit", lambda jit: _watch_launches(patches, run_kernel, jit.JITFunction)
    )
    patches.once_imported(
        "triton.runtime.interpreter",
        lambda module: _watch_launches(patches, run_kernel, module.InterpretedFunction),
    )
    patches.precede(torch.cuda.CUDAGraph, "replay", gap(engine.GapKind.device_graph, "CUDAGraph"))
    patches.precede(
        torch.multiprocessing.ProcessContext, "__init__", gap(engine.GapKind.process, "spawn")
    )
