"""A user's kernel as one op, whose meaning is a formula in plain PyTorch."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

from opdiff.case import Case, Request
from opdiff.errors import InputError
from opdiff.jobs import name_of
from opdiff.nesting import Call, named_results
from opdiff.torch.live import is_tensor
from opdiff.torch.state import State
from opdiff.watching.pytorch.taping import formulas
from opdiff.watching.pytorch.taping.document import case_of
from opdiff.watching.pytorch.taping.entries import Entry, Kind, Source, Tape, Value
from opdiff.watching.pytorch.tensors import Tensor

Formula = Callable[[Sequence[Tensor]], list[Any]]


def _value(name: str, tensor: Tensor, kind: Kind) -> Value:
    return Value(name, tensor.detach().to("cpu", copy=True), kind)


def _source_of(kernel: Any) -> Source:
    code = getattr(
        inspect.unwrap(getattr(getattr(kernel, "__self__", None), "forward", kernel)),
        "__code__",
        None,
    )
    is_users = code is not None and "/torch/" not in code.co_filename
    return Source("", code.co_filename, code.co_firstlineno) if code and is_users else Source()


def _meaning(entry: Entry, formula: Formula) -> dict[str, Any]:
    with formulas.apart_from_the_program():
        try:
            return {"formula": formulas.trace(entry.inputs, lambda _, tensors: formula(tensors))}
        except formulas.NoFormula:
            return formulas.foreign_of(entry, formula, True)


class _Judging:
    def __init__(self, request: Request, reference: Any) -> None:
        self._kernel = request.model
        self._reference = reference
        self._call = Call(getattr(reference, "forward", reference), *request.arguments(), is_tensor)
        self._name = name_of(
            getattr(self._kernel, "__self__", None)
            if name_of(self._kernel) == "apply"
            else self._kernel
        )
        self._inputs = {name: self._copy(x) for name, x in self._call.tensors.items()}
        self.tape = Tape(
            arguments=[_value(name, x, Kind.INPUT) for name, x in self._inputs.items()]
        )

    @staticmethod
    def _copy(tensor: Tensor) -> Tensor:
        """With its strides, on which a kernel's faults often depend."""
        copy = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        copy.set_(
            tensor.untyped_storage().clone(), tensor.storage_offset(), tensor.shape, tensor.stride()
        )
        return copy.requires_grad_(tensor.requires_grad)

    def _expected(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        given = dict(zip(self._call.tensors, tensors, strict=False))
        return list(named_results(self._call.apply(self._reference, given), is_tensor).values())

    def _add(
        self, name: str, inputs: list[Value], results: dict[str, Tensor], formula: Formula
    ) -> Entry:
        outputs = {key: _value(key, x, Kind.RESULT) for key, x in results.items()}
        entry = Entry(name, name, list(outputs.values()), {}, inputs, _source_of(self._kernel))
        entry.fields = _meaning(entry, formula)
        self.tape.entries.append(entry)
        self.tape.outputs |= outputs
        return entry

    def forward(self) -> list[Tensor]:
        results = named_results(self._call.apply(self._kernel, self._inputs), is_tensor)
        with formulas.apart_from_the_program():
            expected = self._expected([x.data.clone() for x in self.tape.arguments])
        shapes, wanted = ([list(x.shape) for x in each] for each in (results.values(), expected))
        if not shapes or shapes != wanted:
            raise InputError(
                f"the kernel gives tensors of the shapes {shapes}, and the reference {wanted}"
            )
        self._add(self._name, self.tape.arguments[:], results, self._expected)
        return list(results.values())

    def backward(self, results: list[Tensor]) -> None:
        leaves = {at: x for at, x in enumerate(self._inputs.values()) if x.requires_grad}
        places = [at for at, y in enumerate(results) if y.requires_grad]
        if not leaves or not places:
            return
        generator = torch.Generator().manual_seed(0)
        seeds = [
            torch.randn(results[at].shape, generator=generator, device="cpu").to(results[at])
            for at in places
        ]
        self.tape.seeds = [_value("gradient_seed", x, Kind.INPUT) for x in seeds]
        found = torch.autograd.grad(
            [results[at] for at in places], list(leaves.values()), seeds, materialize_grads=True
        )
        for at, gradient in zip(leaves, found, strict=True):

            def derivative(tensors: Sequence[Tensor], at: int = at) -> list[Tensor]:
                with torch.enable_grad():
                    leaf = tensors[at].requires_grad_()
                    expected = self._expected(tensors)
                    pairs = zip(places, tensors[len(self._inputs) :], strict=True)
                    used = [
                        (expected[n], x.to(expected[n].dtype))
                        for n, x in pairs
                        if expected[n].requires_grad
                    ]
                    if not used:
                        return [torch.zeros_like(leaf)]
                    return list(
                        torch.autograd.grad(
                            [y for y, _ in used], leaf, [x for _, x in used], materialize_grads=True
                        )
                    )

            operand = list(self._inputs)[at]
            inputs = self.tape.arguments + self.tape.seeds
            entry = self._add(
                f"backward/{self._name}/{operand}",
                inputs,
                {f"gradient/{operand}": gradient},
                derivative,
            )
            entry.op = f"{self._name}Backward"
            entry.fields["operand"] = operand


def kernel_case(request: Request, reference: Any) -> tuple[str, Case]:
    """The kernel's name, and its results beside the formula."""
    with State().kept(None):
        judging = _Judging(request, reference)
        judging.backward(judging.forward())
    return judging.tape.entries[0].name, case_of(judging.tape, is_recorded=True)
