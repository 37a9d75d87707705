"""From each call that the dispatch mode sees to an entry of the tape."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Any

import torch

from opdiff import _native
from opdiff.watching.engine import engine
from opdiff.watching.pytorch.calls import Call, mapped
from opdiff.watching.pytorch.ops import BATCH_NORMS, Op, Role, describe
from opdiff.watching.pytorch.places import Place
from opdiff.watching.pytorch.taping.entries import (
    Blank,
    Entry,
    Invocation,
    Kind,
    Operand,
    Source,
    Tape,
    Value,
    as_pairs,
    items_in,
)
from opdiff.watching.pytorch.taping.layout import Layout
from opdiff.watching.pytorch.taping.store import Store
from opdiff.watching.pytorch.tensors import (
    ELEMENT_TYPES,
    SMALL_FLOATS,
    Tensor,
    Unobserved,
    dense_part,
)

Finish = Callable[[Any], None]

_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "_scaled_mm"}
# The values that these pick may differ between the two sides, but not how many they pick.
_PICKS_BY_MASK = {"index", "masked_select", "index_put", "_index_put_impl", "masked_scatter"}
# Their later results are for their backward ops, and are partly unwritten memory.
_MEANINGFUL_RESULTS = {
    "_ctc_loss": 1,
    "_embedding_bag": 1,
    "_embedding_bag_forward_only": 1,
    "mkldnn_rnn_layer": 3,
    "_cudnn_rnn": 3,
}
_DRAWS = {"bernoulli", "multinomial", "poisson", "binomial"}


@functools.cache
def _known(stem: str, names: tuple[str, ...]) -> tuple[list[str], int] | None:
    return _native.known_op(stem, names)


@functools.cache
def _defaults(func: Any) -> dict[str, Any]:
    return {x.name: x.default_value for x in func._schema.arguments if x.has_default_value()}


def is_plain(tensor: Tensor) -> bool:
    """Whether its elements lie in a storage, in a type that the engine reads."""
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return False
    is_pairs = (
        tensor.dtype in (torch.complex64, torch.complex128) and tensor.layout is torch.strided
    )
    return (is_pairs and not tensor.is_meta) or (
        tensor.dtype in ELEMENT_TYPES and dense_part(tensor) is tensor
    )


def _outputs_of(
    op: Op, limit: int | None, result: Any, args: list[Any], kwargs: dict[str, Any]
) -> list[Any]:
    """What it returns, and then what else it writes."""
    returned = [] if result is None else list(items_in(result))[:limit]
    given = dict(zip(op.names, args, strict=False)) | kwargs
    if op.stem in BATCH_NORMS and not given.get("training"):
        return returned
    written = items_in([given.get(x.name) for x in op.tensor_arguments if x.is_written])
    return returned + [x for x in written if x is not None and not any(x is y for y in returned)]


def _allows_tf32(call: Call) -> bool:
    if not call.reads or not all(x.is_cuda and x.dtype == torch.float32 for x in call.reads):
        return False
    backends = torch.backends
    if call.op.stem.startswith(("convolution", "_cudnn_rnn")):
        return bool(backends.cudnn.conv.fp32_precision != "ieee")
    is_product = call.op.kind is engine.OpKind.matrix_product
    return is_product and bool(backends.cuda.matmul.fp32_precision == "tf32")


def _allows_narrow_sums(call: Call) -> bool:
    """By default PyTorch lets cuBLAS add up the parts of a split product in 16 bits."""
    if call.op.kind is not engine.OpKind.matrix_product or not call.reads[0].is_cuda:
        return False
    matmul, is_half = torch.backends.cuda.matmul, call.reads[0].dtype == torch.float16
    return bool(
        matmul.allow_fp16_reduced_precision_reduction
        if is_half
        else matmul.allow_bf16_reduced_precision_reduction
    )


def _arguments_of(call: Call) -> tuple[dict[str, Any], tuple[list[str], int] | None]:
    """All by name, and what the engine reads and gives if it lowers the op itself."""
    op = call.op
    named = _defaults(op.func) | dict(call.named_arguments())
    outs = {x.name for x in op.func._schema.arguments if x.is_out}
    names = tuple(x for x in named if named[x] is not None and x not in outs)
    is_complex = any(
        isinstance(x, complex) or (isinstance(x, torch.Tensor) and x.is_complex())
        for x in items_in(list(named.values()))
    )
    return named, _known(op.stem, names) if op.func.namespace == "aten" and not is_complex else None


def _unscalings(call: Call) -> list[Call]:
    """The arithmetic of a loss scaler's kernel, which itself does not run in FP64."""
    product, factor = describe(torch.ops.aten.mul_.Tensor), call.argument("inv_scale").reshape(())
    return [Call(product, (x, factor), {}, call.place) for x in call.args[0]]


def is_lowered(call: Call) -> bool:
    return _arguments_of(call)[1] is not None


def source_of(place: Place | None) -> Source:
    if place is None:
        return Source()
    origin = place.origin
    if origin.source is None:
        return Source(origin.module)
    code, line = origin.source
    return Source(origin.module, code.co_filename.encode(errors="replace").decode(), line)


class Recorder:
    def __init__(self, most_bytes: int) -> None:
        self.tape = Tape()
        self.store = Store(most_bytes)
        self.layout = Layout(self.store, self.tape.entries.append)
        self.collective_count = 0
        self.has_drawn = False  # random numbers
        self.numbers_read: list[Value] = []
        self.source: Source | None = None  # for code that knows better than its frames
        self._counts: collections.Counter[str] = collections.Counter()
        self._forward_names: dict[int, str] = {}

    def name_for(self, stem: str, place: Place | None) -> str:
        name = stem.lstrip("_")
        if place is not None and place.phase is engine.Phase.backward:
            name = f"backward/{self._forward_names.get(place.node_number, place.node)}/{name}"
        elif place is not None and place.phase is engine.Phase.optimizer:
            name = f"optimizer/{name}"
        count = self._counts[name]
        self._counts[name] += 1
        return f"{name}_{count}" if count else name

    def name_weights(self, module: Any) -> None:
        for name, x in [*module.named_parameters(), *module.named_buffers()]:
            if not torch.nn.parameter.is_lazy(x) and is_plain(x) and torch._C._has_storage(x):
                self.layout.names.setdefault(x.untyped_storage(), name.replace("_orig_mod.", ""))

    def value_of(self, tensor: Tensor) -> Value | None:
        if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            return None
        with Unobserved():
            part = tensor if is_plain(tensor) else dense_part(tensor)
            return None if part is None else self.layout.read(part).value

    def begin(self, call: Call) -> Finish:
        """Before the op runs. What it gives is to be called with the result."""
        op = call.op
        if op.role in (Role.ALLOCATION, Role.ADOPTION, Role.VIEW):
            return lambda result: None
        number = torch._C._autograd._get_sequence_nr() - 1 if torch.is_grad_enabled() else -1
        with Unobserved():
            if op.role is Role.NUMBER:
                self.numbers_read += [self.layout.read(x).value for x in call.reads]
                return lambda result: None
            self.collective_count += op.role is Role.COLLECTIVE
            if op.role in (Role.COLLECTIVE, Role.UPDATE_SCALE) or self._only_draws(call):
                return functools.partial(self._forget_results, call)
            pieces = _unscalings(call) if op.role is Role.UNSCALE else call.pieces()
            entries = [self._prepare(piece) for piece in pieces]

        def finish(result: Any) -> None:
            with Unobserved():
                for at, (piece, entry) in enumerate(zip(pieces, entries, strict=True)):
                    own = result[at : at + 1] if len(pieces) > 1 and result else result
                    self._complete(piece, entry, own)
                if op.role is Role.UNSCALE:
                    self.layout.forget(call.argument("found_inf"), Kind.INPUT)
            self._forward_names.setdefault(number, entries[0].name)

        return finish

    def _only_draws(self, call: Call) -> bool:
        op = call.op
        if not op.is_random or ("attention" in op.stem and not call.argument("dropout_p")):
            return False
        self.has_drawn = True
        return op.stem in _DRAWS or not any(x.is_floating_point() for x in call.reads)

    def _forget_results(self, call: Call, result: Any) -> None:
        with Unobserved():
            for tensor in call.outputs(result):
                self.layout.forget(tensor, Kind.INPUT)

    def _prepare(self, call: Call) -> Entry:
        op = call.op
        entry = Entry(self.name_for(op.stem, call.place), op.stem, [], place=call.place)
        entry.source = self.source or source_of(call.place)
        given = [
            x for x in items_in([call.args, *call.kwargs.values()]) if isinstance(x, torch.Tensor)
        ]
        obstacle = self._obstacle(call, given)
        if obstacle:
            entry.fields = {"opaque": obstacle}
            entry.inputs = [self.layout.read(x).value for x in call.reads]
            return entry
        named, known = _arguments_of(call)
        operands = {
            name: self._operands(call, name, x, known is not None)
            for name, x in call.named_arguments()
        }
        limit = known[1] if known and not op.takes_lists else _MEANINGFUL_RESULTS.get(op.stem)
        entry.invocation = Invocation(
            op.func,
            [operands[name] for name in op.names[: len(call.args)]],
            {name: operands[name] for name in call.kwargs},
            str(given[0].device if given else named.get("device") or "cpu"),
            functools.partial(_outputs_of, op, limit),
        )
        if known:
            named |= operands
            entry.fields = {
                "arguments": {x: named[x] for x in known[0] if named.get(x) is not None}
            }
            if "chosen" in known[0]:
                entry.fields["arguments"]["chosen"] = None
        return entry

    @staticmethod
    def _obstacle(call: Call, given: list[Tensor]) -> str:
        op = call.op
        if op.func is None:
            return "opdiff cannot see inside this kernel; opdiff.check_kernel judges it"
        if not all(map(is_plain, given)):
            return "it has a sparse, nested or quantised operand"
        is_seeded = op.is_random and ("attention" not in op.stem or call.argument("dropout_p"))
        return "it draws random numbers" if is_seeded and op.stem != "native_dropout" else ""

    def _operands(self, call: Call, name: str, argument: Any, is_known: bool) -> Any:
        op = call.op
        is_read = any(x.is_read for x in op.tensor_arguments if x.name == name)
        decides_shape = torch.Tag.dynamic_output_shape in op.func.tags

        def operand(item: Any) -> Any:
            if not isinstance(item, torch.Tensor):
                return item
            if not is_read:
                return Blank(tuple(item.shape), item.dtype)
            if op.stem in _PICKS_BY_MASK:
                if name in ("indices", "mask") and item.dtype in (torch.bool, torch.uint8):
                    return self.layout.frozen(item.bool(), "mask")
            elif decides_shape and not item.is_complex():
                return self.layout.frozen(item, name)
            return self.layout.read(item, is_known and op.stem in _PRODUCTS)

        return mapped(argument, operand)

    def _complete(self, call: Call, entry: Entry, result: Any) -> None:
        if entry.invocation is None:
            outputs = call.outputs(result)
        else:
            outputs = entry.invocation.outputs_of(result, list(call.args), call.kwargs)
        tensors = [x for x in outputs if isinstance(x, torch.Tensor)]
        if not any(x.numel() and not x.is_meta for x in tensors):
            return
        if entry.invocation is not None:
            self._reconsider(call, entry, entry.invocation, tensors)
        for at, tensor in enumerate(outputs):
            is_kept = isinstance(tensor, torch.Tensor) and tensor.numel() and is_plain(tensor)
            name = f"{entry.name}.{at}" if at else entry.name
            entry.outputs.append(self.layout.write(as_pairs(tensor), name) if is_kept else None)
        if not any(entry.outputs):
            entry.outputs = [
                Value(entry.name, torch.zeros((), dtype=torch.bool, device="cpu"), Kind.RESULT)
            ]
        arguments = entry.fields.get("arguments", {})
        if "chosen" in arguments and entry.outputs[-1] is not None:
            arguments["chosen"] = Operand(Value("chosen", entry.outputs[-1].data, Kind.INPUT))
        self.tape.entries.append(entry)

    @staticmethod
    def _reconsider(
        call: Call, entry: Entry, invocation: Invocation, results: list[Tensor]
    ) -> None:
        """What only its results can tell."""
        if not all(map(is_plain, results)):
            entry.fields = {"opaque": "it has a sparse, nested or quantised result"}
        elif any(x.dtype in SMALL_FLOATS for x in results) and call.op.stem != "clone":
            entry.fields = {"opaque": "it rounds to FP8"}
        elif any(x.is_complex() for x in results):
            entry.fields = {}
        if "arguments" not in entry.fields:
            entry.inputs = [x.value for x in invocation.operands()]
        if call.writes and call.op.stem not in BATCH_NORMS and entry.fields:
            entry.fields["in_place"] = True
        if _allows_narrow_sums(call):
            entry.fields["narrow_sums"] = True
        if _allows_tf32(call):
            entry.fields["tf32"] = True
        # The exporter's name for a linear layer depends on the axes of its input.
        rows = call.args[1] if call.op.stem == "addmm" else None
        if rows is not None and rows._base is not None and rows._base.dim() > 2:
            entry.fields["type"] = "MatMul"
