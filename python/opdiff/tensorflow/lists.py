"""Tells what TensorFlow's lists do in terms of plain tensors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from opdiff.tensorflow import kernels
from opdiff.tensorflow.events import Event, Link, Op
from opdiff.tensorflow.kernels import AttrValue, Tensor, array_of

# Runs an op, by its type, attributes and inputs.
Compute = Callable[[str, dict[str, Any], list[Tensor]], list[Tensor]]


def _typed(tensor: Tensor, **numbers: int) -> dict[str, Any]:
    counts = {name: AttrValue(i=value) for name, value in numbers.items()}
    return {"T": AttrValue(type=tensor.dtype.as_datatype_enum), **counts}


class Lists:
    """The kernels of TensorList and Optional hide their items. This keeps track of them."""

    def __init__(self) -> None:
        self._items: dict[int, dict[int, Tensor]] = {}

    def link(self, link: Link) -> None:
        if link.source._id in self._items:
            self._items[link.result._id] = self._items[link.source._id]

    def _keep(self, holder: Tensor, items: dict[int, Tensor]) -> None:
        self._items[holder._id] = items

    def explain(self, op: Op) -> Iterator[Event]:
        """For an op that has a list among its inputs or outputs. An item that nothing explains
        counts as data."""
        kind = op.type.removeprefix("TensorList")
        items = self._items.get(op.inputs[0]._id, {}) if op.inputs else {}
        if kind == "OptionalFromValue":
            self._keep(op.outputs[0], dict(enumerate(op.inputs)))
        elif kind == "OptionalGetValue":
            for at, item in items.items():
                yield Link(item, op.outputs[at])
        elif kind in ("Identity", "Resize"):
            self._keep(op.outputs[0], items)
        elif kind == "SetItem":
            self._keep(op.outputs[0], items | {int(op.inputs[1]): op.inputs[2]})
        elif kind == "PushBack":
            self._keep(op.outputs[0], items | {self._length(op.inputs[0]): op.inputs[1]})
        elif kind == "GetItem" and int(op.inputs[1]) in items:
            yield Link(items[int(op.inputs[1])], op.outputs[0])
        elif kind == "PopBack":
            self._keep(op.outputs[0], items)
            if (last := self._length(op.outputs[0])) in items:
                yield Link(items[last], op.outputs[1])
        elif kind in ("FromTensor", "Scatter", "ScatterV2") and op.inputs[0].dtype.is_floating:
            yield from self._unpack(op, None if kind == "FromTensor" else op.inputs[1])
        elif kind in ("Stack", "Gather") and items:
            yield from self._pack(op, items, op.inputs[1] if kind == "Gather" else None)
        elif kind == "AddN":
            yield from self._add(op)

    @staticmethod
    def _length(holder: Tensor) -> int:
        return int(kernels.launch("TensorListLength", [holder])[0])

    @staticmethod
    def _computed(like: Op, kind: str, attributes: dict[str, Any], inputs: list[Tensor]) -> Op:
        outputs = kernels.run(kind, attributes, inputs)
        return replace(like, type=kind, attributes=attributes, inputs=inputs, outputs=outputs)

    def _unpack(self, op: Op, indices: Tensor | None) -> Iterator[Event]:
        whole = op.inputs[0]
        if len(whole) > 0:
            parts = self._computed(op, "Unpack", _typed(whole, num=len(whole)), [whole])
            places = range(len(whole)) if indices is None else array_of(indices).tolist()
            self._keep(op.outputs[0], dict(zip(places, parts.outputs, strict=True)))
            yield parts

    def _pack(self, op: Op, items: dict[int, Tensor], indices: Tensor | None) -> Iterator[Event]:
        whole = op.outputs[0]
        places = range(len(whole)) if indices is None else array_of(indices).tolist()
        if places and whole.dtype != tf.variant:
            zeros = tf.zeros(whole.shape[1:], whole.dtype)
            parts = [items.get(at, zeros) for at in places]
            packed = self._computed(op, "Pack", _typed(whole, N=len(parts)), parts)
            yield packed
            yield Link(packed.outputs[0], whole)

    def _add(self, op: Op) -> Iterator[Event]:
        lists = [self._items.get(each._id, {}) for each in op.inputs]
        sums = {}
        for at in {at for items in lists for at in items}:
            terms = [items[at] for items in lists if at in items]
            total = self._computed(op, "AddN", _typed(terms[0], N=len(terms)), terms)
            sums[at] = total.outputs[0]
            yield total
        self._keep(op.outputs[0], sums)


@dataclass
class Store:
    """A TensorArray or a stack of TensorFlow 1, whose kernels work only inside a session."""

    size: int = 0
    items: dict[int, Tensor] = field(default_factory=dict)
    gradients: dict[bytes, "Store"] = field(default_factory=dict)
    forward: "Store | None" = None  # whose gradient it is

    def _read(self, at: int) -> Tensor:
        if at in self.items:
            return self.items[at]
        model = self.forward or self
        return tf.zeros_like(model.items.get(at, next(iter(model.items.values()))))

    def _write(self, at: int, item: Tensor, compute: Compute) -> None:
        if at in self.items and self.forward is not None:
            item = compute("AddV2", _typed(item), [self.items[at], item])[0]
        self.items[at] = item
        self.size = max(self.size, at + 1)

    def apply(self, node: Any, inputs: list[Any], compute: Compute) -> list[Any]:
        """`inputs` are those after the handle."""
        kind = node.op.removeprefix("TensorArray").removesuffix("V3").removesuffix("V2")
        if kind == "StackPush":
            self._write(self.size, inputs[0], compute)
            return inputs
        if kind == "StackPop":
            self.size -= 1
            return [self.items.pop(self.size)]
        if kind == "Grad":
            blank = Store(self.size, forward=self)
            return [self.gradients.setdefault(node.attr["source"].s, blank), inputs[0]]
        if kind == "Size":
            return [kernels.constant(self.size, tf.int32)]
        if kind == "Read":
            return [self._read(int(inputs[0]))]
        if kind == "Gather":
            parts = [self._read(at) for at in array_of(inputs[0]).tolist()]
            return compute("Pack", _typed(parts[0], N=len(parts)), parts)
        if kind == "Write":
            self._write(int(inputs[0]), inputs[1], compute)
        elif kind == "Scatter":
            parts = compute("Unpack", _typed(inputs[1], num=len(inputs[1])), [inputs[1]])
            for at, part in zip(array_of(inputs[0]).tolist(), parts, strict=True):
                self._write(at, part, compute)
        else:
            return []
        return inputs[-1:]
