"""A tape as the engine reads it. docs/internals/tape.md has the format."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from opdiff.case import Case
from opdiff.tensors import as_array
from opdiff.watching.pytorch.taping import formulas
from opdiff.watching.pytorch.taping.entries import Entry, Kind, Operand, Tape, Value, with_operands
from opdiff.watching.pytorch.taping.layout import Placement, view_entry
from opdiff.watching.pytorch.tensors import SMALL_FLOATS, Tensor, Unobserved

FORMAT_VERSION = 1
_FILE = "tape.json"


def _dense(tensor: Tensor) -> Tensor:
    # FP32 holds every FP8 number.
    return (tensor.float() if tensor.dtype in SMALL_FLOATS else tensor).contiguous()


def _type_name(tensor: Tensor) -> str:
    return "float32" if tensor.dtype in SMALL_FLOATS else str(tensor.dtype).removeprefix("torch.")


def values_read(entry: Entry) -> list[Value]:
    found: list[Value] = list(entry.inputs)
    with_operands(
        list(entry.fields.get("arguments", {}).values()),
        lambda item: found.append(item.value) if isinstance(item, Operand) else None,
    )
    return found


def leading_to(entries: Sequence[Entry], values: Sequence[Value]) -> list[Entry]:
    wanted = set(values)
    kept = []
    for entry in reversed(entries):
        if not wanted.isdisjoint(entry.outputs):
            kept.append(entry)
            wanted.update(values_read(entry))
    return kept[::-1]


class _Files:
    """What the graphs of one tape share."""

    def __init__(self) -> None:
        self.contents: dict[str, Any] = {}
        self.foreign: list[tuple[formulas.Foreign, Entry]] = []

    def add(self, tensor: Tensor) -> str:
        name = f"tape.{len(self.contents)}"
        self.contents[name] = np.ravel(as_array(_dense(tensor), name)).view(np.uint8)
        return name

    def compute(self, number: int, operands: list[tuple[bytearray, str, list[int]]]) -> list[Any]:
        function, entry = self.foreign[number]
        with formulas.apart_from_the_program():
            tensors = [
                torch.from_numpy(np.frombuffer(x, kind).reshape(shape))
                for x, kind, shape in operands
            ]
            tensors = [
                x if x.is_floating_point() else x.to(value.data.dtype)
                for x, value in zip(tensors, entry.inputs, strict=False)
            ]
            try:
                results = function(tensors)
            # A kernel may refuse operands that have drifted, and the engine says so.
            except Exception:
                return []
            nothing = torch.zeros(0, device="cpu")
            return [
                formulas.in_fp64(nothing if value is None else y).contiguous().numpy()
                for value, y in zip(entry.outputs, results, strict=False)
            ]


class _Graph:
    def __init__(self, files: _Files, given: set[Value]) -> None:
        """`given` are the values that it takes as inputs. Others of that kind become constants."""
        self._files = files
        self._given = given
        self.numbers: dict[Value, int] = {}
        self.values: list[dict[str, Any]] = []
        self.names: dict[Value, str] = {}
        self._taken: set[str] = set()
        self._counts: dict[str, int] = {}

    def name(self, value: Value, wanted: str) -> None:
        name = wanted
        while name in self._taken:
            self._counts[wanted] = self._counts.get(wanted, 0) + 1
            name = f"{wanted}#{self._counts[wanted]}"
        self._taken.add(name)
        self.names[value] = name

    def number(self, value: Value) -> int:
        if value in self.numbers:
            return self.numbers[value]
        if value not in self.names:
            self.name(value, value.name)
        original = value.before_conversion
        stored = value.data if original is None else original
        fields = {"name": self.names[value], "type": _type_name(value.data), "shape": stored.shape}
        if value in self._given:
            # Only an op may round it, so that what it loses is that op's doing.
            fields |= {"input": True, "type": _type_name(stored)}
        elif value.kind in (Kind.CONSTANT, Kind.INPUT):
            fields |= {"file": self._files.add(stored), "stored": _type_name(stored)}
        self.numbers[value] = len(self.values)
        self.values.append(fields)
        return self.numbers[value]

    def _item(self, item: Any) -> Any:
        if isinstance(item, Operand):
            return {"value": self.number(item.value), "transposed": item.is_transposed}
        if isinstance(item, float) and not math.isfinite(item):
            return {"number": repr(item)}
        return float(item) if isinstance(item, int) and abs(item) >= 2**63 else item

    def op(self, entry: Entry, root: str = "") -> dict[str, Any]:
        fields = dict(entry.fields)
        if "arguments" in fields:
            given = fields["arguments"]
            fields["arguments"] = {name: with_operands(given[name], self._item) for name in given}
        if "formula" in fields:
            fields["formula"] = _formula(self._files, fields["formula"], len(entry.outputs))
        if "foreign" in fields:
            self._files.foreign.append((fields["foreign"], entry))
            fields["foreign"] = len(self._files.foreign) - 1
        inputs = [self.number(x) for x in entry.inputs]
        outputs = [x and self.number(x) for x in entry.outputs]
        return _heading(entry, root) | {"inputs": inputs, "outputs": outputs, **fields}


def _heading(entry: Entry, root: str) -> dict[str, Any]:
    source = entry.source._replace(module="") if entry.source.module == root else entry.source
    return {"name": entry.name, "op": entry.op, **source._asdict()}


def _formula(files: _Files, tape: Tape, count: int) -> dict[str, Any]:
    graph = _Graph(files, set(tape.arguments))
    for value in tape.arguments:
        graph.number(value)
    ops = [graph.op(x) for x in leading_to(tape.entries, list(tape.outputs.values()))]
    results = [tape.outputs.get(str(at)) for at in range(count)]
    return {"values": graph.values, "ops": ops, "outputs": [x and graph.number(x) for x in results]}


def _alias(value: Value, name: str) -> Entry:
    place = Placement.of(torch.empty(value.data.shape, device="meta"))
    return view_entry(name, [(place, value)], place, value.data)


def _with_stand_ins(tape: Tape, entries: Sequence[Entry]) -> dict[str, Value]:
    """Both sides go on from the recorded result of an op that cannot run, so a fault that is
    before it shows only in its operands."""
    outputs = dict(tape.outputs)
    for entry in leading_to(entries, list(outputs.values())):
        for at, value in enumerate(entry.inputs if "opaque" in entry.fields else ()):
            is_computed = value.kind in (Kind.RESULT, Kind.VIEW) and value.data.is_floating_point()
            # Such a tensor may be scratch memory, or a result that is still to be written.
            if is_computed and not _dense(value.data).isnan().any():
                outputs[f"{entry.name}.operand.{at}"] = value
    return outputs


def case_of(
    tape: Tape,
    *,
    is_recorded: bool,
    root: str = "",
    feeds_all: bool = True,
    only_needed: bool = False,
) -> Case:
    """`root` is the module that goes without a name. Unless it `feeds_all`, only the arguments are
    inputs."""
    entries = (
        tape.entries
        if is_recorded and not only_needed
        else leading_to(tape.entries, list(tape.outputs.values()))
    )
    for entry in entries:
        formulas.decide(entry)
    with Unobserved():
        outputs = (
            _with_stand_ins(tape, entries) if is_recorded and not only_needed else tape.outputs
        )
        others = (x for entry in entries for x in values_read(entry) if x.kind is Kind.INPUT)
        inputs = list(dict.fromkeys(itertools.chain(tape.arguments, others if feeds_all else ())))
        files = _Files()
        graph = _Graph(files, set(inputs))
        for value in tape.arguments:
            graph.name(value, value.name)
        entries, results = list(entries), []
        for name, value in outputs.items():
            if value.data.numel() and (
                value in graph.names or value.kind not in (Kind.RESULT, Kind.VIEW)
            ):
                entries.append(_alias(value, name))
                results.append(entries[-1].outputs[0] or value)
            else:
                results.append(value)
            graph.name(results[-1], name)
        for value in inputs:
            graph.number(value)
        ops = [graph.op(entry, root) for entry in entries]
        document = {
            "opdiff_tape": FORMAT_VERSION,
            "outputs": [graph.number(x) for x in results],
            "seeds": [graph.numbers[x] for x in tape.seeds if x in graph.numbers],
            "surrogates": [_heading(entry, root) for entry in tape.surrogates],
            **tape.facts,
            "values": graph.values,
            "ops": ops,
        }
        text = json.dumps(document, separators=(",", ":"), default=list)
        held = {_FILE: np.frombuffer(text.encode(), np.uint8), **files.contents}

        def arrays(values: Sequence[Value]) -> dict[str, Any]:
            pairs = (
                (graph.names[x], x.data if x.before_conversion is None else x.before_conversion)
                for x in values
            )
            return {name: as_array(_dense(data), name) for name, data in pairs}

        case = Case(Path(), list(held), arrays(inputs), held=held, foreign=files.compute)
        if is_recorded:
            made = (x for entry in entries for x in entry.outputs if x is not None)
            # Where no kernel has run, the engine is to say that there is nothing to compare.
            case.recorded = arrays([x for x in made if x.kind is Kind.RESULT] or results)
    return case
