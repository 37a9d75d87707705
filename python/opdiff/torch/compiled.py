"""Judges what `torch.compile` really gives, and finds the smallest part that it gets wrong.

A dispatch mode sees only eager mode. So the tape is that of eager mode, and the recording holds
the results of the compiled code.
"""

from __future__ import annotations

import copy
import dataclasses
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from opdiff.case import Case
from opdiff.errors import InputError
from opdiff.tensors import as_array
from opdiff.torch.running import Taping
from opdiff.torch.state import State
from opdiff.watching.patches import Patches
from opdiff.watching.pytorch.taping import judging
from opdiff.watching.pytorch.taping.document import case_of
from opdiff.watching.pytorch.taping.entries import Source
from opdiff.watching.pytorch.taping.store import default_limit
from opdiff.watching.pytorch.tensors import Tensor

Run = Callable[[], dict[str, Tensor]]


class Region(NamedTuple):
    """One graph that Dynamo hands to a back end, with the operands of its first call."""

    graph: Any
    operands: list[Any]
    backend: Any


def _with_results(taping: Taping, results: dict[str, Tensor], flags: Sequence[str] = ()) -> Case:
    tape = taping.recorder.tape
    tape = dataclasses.replace(tape, facts=tape.facts | {"compiled": True})
    if results.keys() - tape.outputs.keys():
        raise InputError(
            f"the compiled code gives {sorted(results)}, and eager mode {sorted(tape.outputs)}"
        )
    case = case_of(tape, is_recorded=True, root=taping.root_name, only_needed=True)
    # What the engine cannot compute is taken from eager mode.
    taken = {
        x.name for entry in tape.entries if "opaque" in entry.fields for x in entry.outputs if x
    }
    recorded = {name: x for name, x in (case.recorded or {}).items() if name in taken}
    case.recorded = recorded | {name: as_array(x, name) for name, x in results.items()}
    case.flags = list(flags)
    return case


def _regions_of(run: Run) -> list[Region]:
    frames = torch._dynamo.eval_frame
    regions: list[Region] = []
    probes: dict[int, Any] = {}

    def probe(backend: Any) -> Any:
        def note_graph(graph: Any, examples: Any) -> Any:
            def note_call(*operands: Any) -> Any:
                if all(x.graph is not graph for x in regions):
                    regions.append(Region(graph, _copies(operands), backend))
                return graph(*operands)

            return note_call

        return frames._create_wrapped_callback(note_graph)

    def choose(callback: Any) -> Any:
        if not callback:
            return callback
        backend = frames.innermost_backend(callback)
        if id(backend) not in probes:
            probes[id(backend)] = probe(backend)
        return probes[id(backend)]

    with Patches() as patches:
        patches.replace(frames, "_callback_from_stance", choose)
        run()
    return regions


def _copies(items: Sequence[Any]) -> list[Any]:
    return [x.detach().clone() if isinstance(x, torch.Tensor) else x for x in items]


def _source_of(node: Any) -> Source:
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    # As in L['self']._modules['blocks'][2].
    words = re.findall(r"\w+", paths[-1])[2:] if paths else []
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    file, line = next(((x, n) for x, n in reversed(frames) if "/torch/" not in x), ("", 0))
    return Source(".".join(x for x in words if x not in ("_modules", "_orig_mod")), file, int(line))


class _Placing(torch.fx.Interpreter):
    def __init__(self, module: Any, taping: Taping) -> None:
        super().__init__(module)
        self._recorder = taping.recorder

    def run_node(self, node: Any) -> Any:
        self._recorder.source = _source_of(node)
        return super().run_node(node)


class _Narrowing:
    def __init__(self, region: Region) -> None:
        self._region = region
        self._steps = [x for x in region.graph.graph.nodes if x.op.startswith("call_")]
        interpreter = torch.fx.Interpreter(region.graph, garbage_collect_values=False)
        interpreter.run(*_copies(region.operands))
        self._values = interpreter.env
        given = (x for x in region.graph.graph.nodes if x.op == "placeholder")
        self._values.update(zip(given, region.operands, strict=True))

    def _faulty_case(self, start: int, end: int) -> Case | None:
        """Of the steps from `start` up to `end`, compiled by themselves."""
        steps, graph = self._steps[start:end], torch.fx.Graph()
        inside = set(steps)
        read = list(
            dict.fromkeys(x for step in steps for x in step.all_input_nodes if x not in inside)
        )
        twins = {x: graph.placeholder(x.name) for x in read}
        for step in steps:
            twins[step] = graph.node_copy(step, twins.__getitem__)
        results = [
            x
            for x in steps
            if isinstance(self._values[x], torch.Tensor) and not inside.issuperset(x.users)
        ]
        if not results:
            return None
        graph.output(tuple(twins[x] for x in results))
        part = torch.fx.GraphModule(self._region.graph, graph)
        names, operands = [x.name for x in results], [self._values[x] for x in read]
        taping = Taping(None, State(), default_limit())
        with taping.on():
            eager = _Placing(part, taping).run(*_copies(operands))
        values = zip(names, map(taping.recorder.value_of, eager), strict=True)
        taping.recorder.tape.outputs = {name: x for name, x in values if x is not None}
        got = torch.compile(copy.deepcopy(part), backend=self._region.backend, dynamic=False)(
            *_copies(operands)
        )
        case = _with_results(taping, dict(zip(names, got, strict=True)))
        return case if judging.judge_case(case, "part").verdict == "diverged" else None

    def smallest_faulty_case(self) -> Case | None:
        sound, broken = 0, len(self._steps)
        case = self._faulty_case(0, broken)
        while case is not None and broken - sound > 1:
            middle = (sound + broken) // 2
            shorter = self._faulty_case(0, middle)
            sound, broken, case = (sound, middle, shorter) if shorter else (middle, broken, case)
        # A fault of a fusion needs some of the steps before it.
        length = 1
        while case is not None and length < broken:
            if smaller := self._faulty_case(broken - length, broken):
                return smaller
            length *= 2
        return case


def _narrowed(run: Run) -> Case | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            regions = _regions_of(run)
            with torch.no_grad():
                cases = (_Narrowing(region).smallest_faulty_case() for region in regions)
                return next(filter(None, cases), None)
    # A part that is cut from its graph may fail to run or to compile. The whole is still wrong.
    except Exception:
        return None


def most_telling(eager: Case, taping: Taping, run: Run, flags: Sequence[str]) -> Case:
    """`flags` are the user's, and bear on the verdict."""
    if taping.recorder.has_drawn:
        tape = taping.recorder.tape
        tape.facts["caveat"] = "random"
        return dataclasses.replace(
            case_of(tape, is_recorded=True, root=taping.root_name), flags=eager.flags
        )
    whole = _with_results(taping, run(), eager.flags)
    if judging.judge_case(whole, "compiled", flags).verdict != "diverged":
        return whole
    # Eager mode names its own faults to the op.
    if judging.judge_case(eager, "eager", flags).verdict == "diverged":
        return eager
    return _narrowed(run) or whole
