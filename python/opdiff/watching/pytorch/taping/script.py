"""One faulty call as a short script with its data, for a bug report. It needs only PyTorch."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from opdiff.errors import InputError
from opdiff.paths import refuse_full_folder
from opdiff.watching.pytorch.taping import judging
from opdiff.watching.pytorch.taping.entries import Entry, Kind, Operand, Tape, Value, with_operands
from opdiff.watching.pytorch.taping.formulas import apart_from_the_program

_SCRIPT = '''"""{op} gives a wrong result. This file's exit code is 1 while it does."""

import sys
from pathlib import Path

import torch

device = sys.argv[1] if sys.argv[1:] else {device!r}
data = torch.load(Path(__file__).with_name("data.pt"), weights_only=True)
x = [tensor.to(device) for tensor in data["operands"]]

result = torch.ops.{op}({arguments})

got = {picked}
got = (torch.view_as_real(got) if got.is_complex() else got).cpu().double()
expected = data["expected"]  # from the same operands, in FP64
error = (got - expected).abs().nan_to_num(float("inf"))[(got != expected) & ~expected.isnan()]
largest = error.max().item() if error.numel() else 0.0
print(f"PyTorch {{torch.__version__}} on {{device}}: the largest error is {{largest:.3g}}")
sys.exit(largest > {limit!r})
'''


def _exact_results(entry: Entry) -> list[Any]:
    """The engine's, since PyTorch's own FP64 kernel may have the same fault."""
    copies: dict[Value, Value] = {}

    def given(value: Value) -> Value:
        return copies.setdefault(value, Value(value.name, value.data, Kind.CONSTANT))

    def cut(item: Any) -> Any:
        return item._replace(value=given(item.value)) if isinstance(item, Operand) else item

    fields = dict(entry.fields)
    if "arguments" in fields:
        fields["arguments"] = {
            name: with_operands(x, cut) for name, x in fields["arguments"].items()
        }
    alone = dataclasses.replace(entry, fields=fields, inputs=[given(x) for x in entry.inputs])
    outputs = {f"output.{at}": x for at, x in enumerate(entry.outputs) if x is not None}
    with tempfile.TemporaryDirectory(prefix="opdiff-") as folder:
        path = Path(folder, "exact.npz")
        judging.judge(Tape([alone], outputs=outputs), entry.name, ["--save-outputs", str(path)])
        with np.load(path) as saved:
            return [
                x and torch.from_numpy(saved[f"output.{at}"]).double()
                for at, x in enumerate(entry.outputs)
            ]


def _errors(got: Any, expected: Any) -> Any:
    errors = (got.double() - expected).abs().nan_to_num(float("inf"), float("inf"))
    return errors.masked_fill((got == expected) | expected.isnan(), 0)


def _spelled(item: Any, tensors: list[Any]) -> str:
    if isinstance(item, list):
        return f"[{', '.join(_spelled(x, tensors) for x in item)}]"
    if isinstance(item, torch.Tensor):
        tensors.append(item)
        return f"x[{len(tensors) - 1}]"
    if isinstance(item, torch.device):
        return "torch.device(device)"
    return (
        f"float({str(item)!r})" if isinstance(item, float) and not np.isfinite(item) else repr(item)
    )


def write(entry: Entry, folder: Path) -> None:
    invocation = entry.invocation
    if invocation is None:
        raise InputError(f"{entry.name} is no single call of a PyTorch op, so it has no script")
    refuse_full_folder(folder)
    with apart_from_the_program():
        pairs = [
            (at, x.data, y)
            for at, (x, y) in enumerate(zip(entry.outputs, _exact_results(entry), strict=True))
            if x
        ]
        at, got, expected = max(
            pairs,
            key=lambda x: float(
                _errors(x[1], x[2]).max() / (x[2].nan_to_num(0, 0, 0).abs().max() + 1e-300)
            ),
        )
        args, kwargs = invocation.arguments(lambda value: value.data.clone())
        tensors: list[Any] = []
        words = [_spelled(x, tensors) for x in args]
        words += [f"{name}={_spelled(x, tensors)}" for name, x in kwargs.items()]
        # The op's outputs are what it returns, and then what it writes.
        returns = invocation.func._schema.returns
        is_one = len(returns) == 1 and str(returns[0].type) == "Tensor"
        marks = [object() for _ in entry.outputs[: len(returns)]]
        chosen = invocation.outputs_of(marks or None, args, kwargs)[at]
        picked = next(
            (f"x[{n}]" for n, x in enumerate(tensors) if x is chosen),
            "result" if is_one else f"result[{at}]",
        )
        limit = min(
            float(_errors(got, expected).max()) / 2, float(expected.nan_to_num(0, 0, 0).abs().max())
        )
        folder.mkdir(parents=True, exist_ok=True)
        torch.save({"operands": tensors, "expected": expected}, folder / "data.pt")
    (folder / "reproduce.py").write_text(
        _SCRIPT.format(
            op=invocation.func,
            device=invocation.device,
            arguments=", ".join(words),
            picked=picked,
            limit=float(f"{limit:.3g}"),
        )
    )
