"""From keyword arguments to the command's flags."""

import difflib
import os
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from opdiff.paths import StrPath

Names = str | Sequence[str]
Recipe = Literal["fp8", "fp8-row", "fp8-block", "mxfp8", "int8", "mxfp4", "nvfp4", "int4"]


class Options(TypedDict, total=False):
    """Each is the flag of that name. A list repeats it, and a mapping gives NAME=VALUE."""

    precision: Literal["graph", "fp32", "tf32", "fp16", "bf16"] | Recipe
    recipe: Names
    calibration: StrPath | Sequence[StrPath]
    ranking: Literal["quick", "each", "none"]
    policy: Literal["all", "tf-amp", "tf-amp-2.22", "torch-amp"]
    keep_fp32: Names
    accumulate: Literal["fp32", "fp16"]
    target: Literal["auto", "cuda", "emulated"]
    gpu_model: Literal["v100", "a100", "ada", "h100", "b200"]
    kernels: Literal["onnxruntime-cuda", "pytorch-cuda"]
    cublas: Literal["frameworks", "strict"]
    tolerance: float
    logits: Names
    min_top1: float
    max_kl: float
    baseline: StrPath
    loss_scale: float
    gradient_seed: Names
    output_mask: Mapping[str, str]
    seed: int
    max_iterations: int
    shape: Mapping[str, Sequence[int]]
    dim: Mapping[str, int]
    range: Mapping[str, tuple[float, float]]
    reference: StrPath
    recorded: StrPath | Sequence[StrPath]
    checkpoint: StrPath
    html: StrPath
    junit: StrPath
    markdown: StrPath
    sarif: StrPath
    source: bool
    trace: StrPath
    trace_tensors: Names
    save_outputs: StrPath
    repeat: int
    device: int
    threads: int
    max_memory: int | str
    verbose: bool


# What a capture can hold.
STORED = frozenset(
    {"precision", "policy", "keep_fp32", "accumulate", "gpu_model", "tolerance", "loss_scale"}
    | {
        "gradient_seed",
        "output_mask",
        "seed",
        "max_iterations",
        "recipe",
        "logits",
        "min_top1",
        "max_kl",
        "kernels",
    }
)
WRITTEN = frozenset(
    {"html", "junit", "markdown", "sarif", "trace", "trace_tensors", "save_outputs"}
)


def words_for(value: object) -> list[str]:
    if isinstance(value, str | os.PathLike):
        return [os.fspath(value)]
    if isinstance(value, Mapping):
        return [
            f"{name}={list(x) if isinstance(x, Sequence) and not isinstance(x, str) else x}"
            for name, x in value.items()
        ]
    if isinstance(value, Sequence):
        return [word for item in value for word in words_for(item)]
    return [] if value is None else [str(value)]


def flags_of(options: Mapping[str, object]) -> list[str]:
    """Flags and their values, in turns."""
    flags = []
    for name, value in options.items():
        if name not in Options.__annotations__:
            near = difflib.get_close_matches(name, Options.__annotations__, 1)
            hint = f"; did you mean {near[0]!r}?" if near else ""
            raise TypeError(f"opdiff has no option {name!r}{hint}")
        if name == "source":
            flags += [] if value in (True, None) else ["--no-source", ""]
            continue
        for word in words_for(value):
            flags += ["--" + name.replace("_", "-"), word]
    return flags


def joined(flags: Sequence[str]) -> list[str]:
    """As --flag=value, so that no value is taken for a flag."""
    pairs = zip(flags[::2], flags[1::2], strict=True)
    return [flag if flag == "--no-source" else f"{flag}={value}" for flag, value in pairs]
