"""Any callable of PyTorch's, as the tape of one real call."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.nn.utils.stateless import _reparametrize_module

from opdiff import _native
from opdiff.case import SEED, Case, Request
from opdiff.errors import InputError
from opdiff.names import output_flags
from opdiff.nesting import Call, named_results
from opdiff.torch import compiled
from opdiff.torch.running import Taping
from opdiff.torch.state import State
from opdiff.watching.pytorch.taping import judging
from opdiff.watching.pytorch.taping.document import case_of
from opdiff.watching.pytorch.taping.entries import Tape, Value
from opdiff.watching.pytorch.taping.masks import mask_flags
from opdiff.watching.pytorch.taping.recorder import is_plain
from opdiff.watching.pytorch.taping.store import default_limit
from opdiff.watching.pytorch.tensors import Tensor, over

_HALVES = {"fp16": torch.float16, "bf16": torch.bfloat16}


def is_tensor(leaf: object) -> bool:
    return isinstance(leaf, torch.Tensor)


def root_of(model: Any) -> Any:
    """The module itself, or the one whose method it is."""
    owner = getattr(model, "__self__", model)
    return owner if isinstance(owner, torch.nn.Module) else None


def _is_inside_idle_autocast() -> bool:
    """Without a GPU, `torch.autocast("cuda")` switches itself off."""
    depth = torch.autocast_increment_nesting() - 1
    torch.autocast_decrement_nesting()
    if depth == 0 or torch.cuda.is_available() or torch.is_autocast_enabled("cpu"):
        return False
    blocks = (x for x in gc.get_objects() if issubclass(type(x), torch.autocast))
    return any(x.device == "cuda" and hasattr(x, "prev") for x in blocks)


class Trial:
    """The user's call, which leaves no mark however often it is made."""

    def __init__(self, request: Request, dtype: Any = None) -> None:
        """With `dtype` the module and its inputs are converted first, as `.to(dtype)` would."""
        self._request = request
        self._dtype = dtype
        self._root = root_of(request.model)
        signed = getattr(request.model, "_orig_mod", request.model)
        self._call = Call(getattr(signed, "forward", signed), *request.arguments(), is_tensor)
        self._state = State()
        limit = request.max_memory and _native.byte_count(str(request.max_memory)) // 2
        self.taping = Taping(self._root, self._state, limit or default_limit())

    def _copy(self, tensor: Tensor) -> Tensor:
        converts = self._dtype is not None and tensor.is_floating_point()
        copy = tensor.detach().to(self._dtype if converts else tensor.dtype, copy=True)
        return copy.requires_grad_(tensor.requires_grad)

    @contextlib.contextmanager
    def _converted_weights(self) -> Iterator[None]:
        if self._dtype is None:
            yield
            return
        weights = {}
        for name, weight in [*self._root.named_parameters(), *self._root.named_buffers()]:
            if weight.is_floating_point() and weight.dtype != self._dtype:
                copy = weights[name] = self._copy(weight)
                whole = torch.empty_like(copy, dtype=weight.dtype).copy_(weight.detach())
                storage = copy.untyped_storage()
                self.taping.recorder.layout.originals[storage] = over(
                    whole.untyped_storage(), whole.dtype
                )
        with _reparametrize_module(self._root, weights, tie_weights=True):
            yield

    def _leaves(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        """Those that need a gradient, by their names."""
        weights = (
            self._root.named_parameters()
            if self._root is not None
            else ((name, x) for _, name, x in self.taping.modules.weights_and_buffers())
        )
        named = [(name.replace("_orig_mod.", ""), x) for name, x in weights]
        return {name: x for name, x in [*named, *inputs.items()] if x.requires_grad}

    def _results(self, inputs: dict[str, Tensor], seed: Tensor) -> dict[str, Tensor]:
        result = self._call.apply(self._request.model, inputs)
        if self._request.loss is None:
            results = named_results(result, is_tensor)
            return {f"new_{x}" if x in inputs else x: results[x] for x in results}
        loss = self._request.loss(result)
        if not is_tensor(loss) or loss.numel() != 1:
            raise InputError("the loss function must give a tensor of one element")
        if not loss.requires_grad:
            raise InputError("the loss depends on no parameter that requires a gradient")
        leaves = self._leaves(inputs)
        known = {id(x) for x in leaves.values()}
        self.taping.modules.adopt_leaves(loss)
        others = [x for x in self.taping.modules.leaves if id(x) not in known]
        leaves |= {f"weight {at}": x for at, x in enumerate(others)}
        self.taping.modules.leaves = []
        start = seed.to(loss.device, loss.dtype).reshape(loss.shape)
        # A backward pass takes its types from the forward pass, and autocast must not change them.
        with torch._C._DisableAutocast():
            found = torch.autograd.grad(loss, list(leaves.values()), start, allow_unused=True)
        gradients = zip(leaves, found, strict=True)
        return {"loss": loss} | {f"gradient/{name}": x for name, x in gradients if x is not None}

    @contextlib.contextmanager
    def _prepared(self, is_taped: bool) -> Iterator[tuple[dict[str, Tensor], Tensor]]:
        has_gradients = self._request.loss is not None or torch.is_grad_enabled()
        with (
            self._state.kept(self._root, is_taped),
            torch.set_grad_enabled(has_gradients),
            self._converted_weights(),
        ):
            yield (
                {name: self._copy(x) for name, x in self._call.tensors.items()},
                torch.ones((), dtype=torch.float32),
            )
        # Inside the user's autocast block, its cache would keep copies of weights from this call.
        torch.clear_autocast_cache()

    def untaped(self) -> dict[str, Tensor]:
        with self._prepared(False) as (inputs, seed):
            return {name: x.detach().clone() for name, x in self._results(inputs, seed).items()}

    def tape(self) -> Tape:
        taping, recorder = self.taping, self.taping.recorder
        torch.clear_autocast_cache()
        with self._prepared(True) as (inputs, seed):
            for name, x in inputs.items():
                if not is_plain(x):
                    continue
                given = self._call.tensors[name]
                taping.take_argument(name, x, given if given.dtype != x.dtype else None)
            if self._request.loss is not None:
                taping.take_argument(SEED, seed)
            if self._root is not None:
                recorder.name_weights(self._root)
            with taping.on():
                results = self._results(inputs, seed)
            if not recorder.tape.entries and not results:
                raise InputError("it runs no PyTorch op, and gives no tensors")
            values = {name: recorder.value_of(x) for name, x in results.items()}
            outputs = {name: x for name, x in values.items() if x is not None}
            recorder.tape.outputs = outputs | self._side_effects(inputs, bool(outputs))
        if not recorder.tape.outputs:
            raise InputError(
                "the model gives no tensors" + " of a type that opdiff reads" * bool(results)
            )
        if _is_inside_idle_autocast():
            recorder.tape.facts["caveat"] = "autocast"
        return recorder.tape

    def _side_effects(self, inputs: dict[str, Tensor], has_results: bool) -> dict[str, Value]:
        """What a training step, or a function that returns no tensor, is to be judged by."""
        recorder = self.taping.recorder
        found: dict[str, Value | None] = {}
        if self._request.loss is None:
            names = {id(x): name for name, x in self._leaves(inputs).items()}
            for at, (leaf, value) in enumerate(self.taping.gradients):
                found[f"gradient/{names.get(id(leaf), f'weight {at}')}"] = value
        is_judged = has_results or bool(found)
        names_of_inputs = {x.untyped_storage(): name for name, x in inputs.items() if is_plain(x)}
        for at, (storage, x) in enumerate(self._state.written.items()):
            # An update of Adam's is all noise where the gradient is, so only its ruin counts.
            if not is_judged or (x.is_floating_point() and x.isnan().any()):
                name = names_of_inputs.get(storage) or recorder.layout.names.get(
                    storage, f"tensor {at}"
                )
                found[f"new_{name}"] = recorder.value_of(x)
        if not is_judged:
            found |= {f"number.{at}": x for at, x in enumerate(recorder.numbers_read)}
        return {name: x for name, x in found.items() if x is not None}


@contextlib.contextmanager
def _without_whole_layers() -> Iterator[None]:
    """PyTorch runs some layers as one op, inside which no precision could be emulated."""
    was_fast = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    had_mkldnn = torch._C._get_mkldnn_enabled()
    torch._C._set_mkldnn_enabled(False)
    try:
        yield
    finally:
        torch._C._set_mkldnn_enabled(had_mkldnn)
        torch.backends.mha.set_fastpath_enabled(was_fast)


def _converted_trial(request: Request) -> Trial | None:
    """Only a run in 16 bits shows the code's own casts to FP32, which do nothing in FP32."""
    flags = dict(zip(request.flags[::2], request.flags[1::2], strict=True))
    dtype = _HALVES.get(flags.get("--precision", ""))
    is_autocast = any(map(torch.is_autocast_enabled, ("cpu", "cuda")))
    if dtype is None or "--policy" in flags or root_of(request.model) is None or is_autocast:
        return None
    trial = Trial(request, dtype)
    try:
        tape = trial.tape()
    # Code that does not run in 16 bits is converted op by op instead.
    except Exception:
        return None
    tape.facts["converted"] = True
    is_low = (
        x is not None and x.data.dtype == dtype for entry in tape.entries for x in entry.outputs
    )
    return trial if any(is_low) else None


def taped(request: Request) -> Trial:
    with _without_whole_layers() if request.emulates else contextlib.nullcontext():
        trial = _converted_trial(request) if request.emulates else None
        if trial is None:
            trial = Trial(request)
            trial.tape()
    if "--precision" in request.flags[::2]:
        trial.taping.recorder.tape.facts.pop("caveat", None)
    return trial


def _has_wrong_gradient(tape: Tape) -> bool:
    checks = [x for x in tape.entries if "expects_within" in x.fields]
    return bool(checks) and judging.judge(Tape(checks), "custom functions").verdict == "diverged"


def case_of_trial(request: Request, trial: Trial) -> Case:
    taping = trial.taping
    tape = taping.recorder.tape
    is_recorded = not request.emulates or _has_wrong_gradient(tape)
    case = case_of(tape, is_recorded=is_recorded, root=taping.root_name)
    case.flags = output_flags(request.outputs)
    shapes = {name: x.data.shape for name, x in tape.outputs.items()}
    if request.outputs:
        shapes = {name: shapes[name] for name in case.flags[1::2] if name in shapes}
    if request.loss is None:
        case.flags += mask_flags({x.name: x.data.shape for x in tape.arguments}, shapes)
    elif request.is_kept:
        # The tape knows its seed, but the export that goes with it does not.
        case.flags += ["--gradient-seed", SEED]
    if taping.has_compiled_code and not request.emulates:
        return compiled.most_telling(case, taping, trial.untaped, request.flags)
    return case


def export(request: Request, folder: Path) -> Case:
    if not isinstance(request.record, bool):
        raise TypeError("PyTorch records every tensor; choose none")
    return case_of_trial(request, taped(request))
