"""Stands in for `session.run` of TensorFlow 1. It adds nothing to the graph."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from opdiff.tensorflow import kernels
from opdiff.tensorflow.definitions import is_backward, written_inputs
from opdiff.tensorflow.graph_state import GraphRun
from opdiff.tensorflow.replay import Replay
from opdiff.watching.tensorflow.entries import Call, Frames, Rerun
from opdiff.watching.tensorflow.function_calls import pattern_of
from opdiff.watching.tensorflow.steps import is_counter, is_loss_scale

# Runs the session on other fetches, with or without the call's feeds and options.
Run = Callable[[Any, bool], Any]


def _is_float(array: Any) -> bool:
    return "float" in np.asarray(array).dtype.name


def _peak(array: Any) -> float:
    """It is NaN or infinite if any element is."""
    values = np.asarray(array)
    return max(float(values.max(initial=0)), -float(values.min(initial=0)))


def _parts_of(value: Any) -> list[Any]:
    """A session's hooks are the keys of their fetches, which `tf.nest` could not sort."""
    if isinstance(value, Mapping | list | tuple):
        items = value.values() if isinstance(value, Mapping) else value
        return [part for item in items for part in _parts_of(item)]
    is_sparse = isinstance(value, tf.SparseTensor | tf.IndexedSlices)
    return [x for x in tf.nest.flatten(value, expand_composites=is_sparse) if x is not None]


class WatchedRun(GraphRun):
    """One combination of fetches and feeds."""

    def __init__(self, graph: Any, fed: list[Any], fetches: list[Any]) -> None:
        super().__init__(graph, [each.name for each in fed], fetches)
        self.fed = fed
        self.results = [each for each in fetches if tf.is_tensor(each)]
        nodes = self.body.nodes.values()
        self.has_gradients = any(is_backward(node.name) for node in nodes)
        writes = {node.op for node in nodes if written_inputs(node.op)}
        only_assigns = writes <= {"Assign", "AssignVariableOp"} and not self.has_gradients
        # Such a run initialises or restores, so its variables may have no value before it.
        self.only_sets = only_assigns and bool(self.written) and not self.results
        self.computes = any(each.dtype.is_floating for each in self.results) or bool(writes)
        self.has_optimizer = any("Apply" in kind for kind in writes)


class WatchedSession:
    def __init__(self, graph: Any) -> None:
        self._graph = weakref.ref(graph)
        self._runs: dict[Any, WatchedRun] = {}
        # What one run has left in a variable is what the next one finds there.
        self._values: dict[str, Any] = {}

    def plan(self, fetches: Any, feeds: Mapping[Any, Any]) -> WatchedRun:
        graph: Any = self._graph()
        elements = [graph.as_graph_element(each) for each in _parts_of(fetches)]
        fed = [graph.as_graph_element(each) for each in _parts_of(list(feeds))]
        key = tuple(each.name for each in elements), tuple(each.name for each in fed)
        if key not in self._runs:
            self._runs[key] = WatchedRun(graph, fed, elements)
        return self._runs[key]

    def forget(self) -> None:
        self._values.clear()

    def read_variables(self, plan: WatchedRun, run: Run) -> dict[str, Any]:
        if missing := {x: t for x, t in plan.variables.items() if x not in self._values}:
            self._values |= run(missing, False)
        return {name: self._values[name] for name in plan.variables}

    def entry(
        self,
        plan: WatchedRun,
        run: Run,
        feeds: Mapping[Any, Any],
        before: dict[str, Any],
        outcome: tuple[list[Any], dict[str, Any]] | None,
        frames: Frames,
    ) -> Call:
        """`outcome` has the results and the draws, unless the run failed."""
        results, drawn = outcome or ([], {})
        after = {}
        if plan.written and outcome:
            after = run({name: plan.variables[name] for name in sorted(plan.written)}, False)
            self._values |= after

        def rerun() -> Rerun:
            given = [x for key, value in feeds.items() for x in _values_for(key, value)]
            inputs = [
                kernels.constant(np.asarray(value, tensor.dtype.base_dtype.as_numpy_dtype))
                for tensor, value in zip(plan.fed, given, strict=True)
            ]
            cells = plan.cells(before)
            return Rerun(
                lambda emit: Replay(plan.program, plan.draws(drawn), emit, cells),
                lambda replay, scope: replay.run(plan.body, inputs, scope),
                inputs,
                [kernels.constant(x) if _is_float(x) else None for x in results],
                list(cells.values()),
                {cells[name]: kernels.constant(value) for name, value in after.items()},
            )

        call = Call("session.run", plan, frames, len(plan.body.nodes), 0, rerun)
        call.has_failed, call.has_gradients = outcome is None, plan.has_gradients
        call.written = frozenset(after)
        call.writes_narrow = any("16" in x.dtype.name and _is_float(x) for x in after.values())
        judged = [each for each in (*results, *after.values()) if _is_float(each)]
        call.non_finite = pattern_of(np.array([_peak(each) for each in judged]))
        call.steps = 1 if plan.has_optimizer else None
        for name in after:
            if is_counter(name) and plan.has_gradients:
                call.steps = int(np.sum(after[name] - before[name]))
            if is_loss_scale(name):
                call.loss_scale = float(before[name]), float(after[name])
        return call


def _values_for(key: Any, value: Any) -> list[Any]:
    if isinstance(key, tuple):
        return [x for pair in zip(key, value, strict=True) for x in _values_for(*pair)]
    return list(value) if isinstance(key, tf.SparseTensor | tf.IndexedSlices) else [value]
