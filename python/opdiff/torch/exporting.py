"""Writes an exported program as ONNX, with the user's own module paths and lines."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch

ORIGIN = "opdiff"
SCOPES = "pkg.torch.onnx.name_scopes"
TRACE = "pkg.torch.onnx.stack_trace"
FX_NODE = "pkg.torch.onnx.fx_node"


class Origin(NamedTuple):
    module: str = ""
    trace: str = ""
    op: str = ""
    is_backward: bool = False

    @classmethod
    def of(cls, node: Any) -> "Origin":
        if ORIGIN in node.meta.get("custom", {}):
            known: Origin = node.meta["custom"][ORIGIN]
            return known
        paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
        inside = [path for path in paths if path.startswith("root.")]
        libraries = (str(Path(__file__).parent), str(Path(torch.__file__).parent))
        frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
        trace = "\n".join(
            f'File "{file}", line {line}'
            for file, line in frames
            if not any(map(Path(file).is_relative_to, libraries))
        )
        return cls(inside[-1].removeprefix("root.") if inside else "", trace, node.name)


@contextmanager
def quietly() -> Iterator[None]:
    """The exporter speaks of its own internals, and of training mode, which is meant here."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def write_onnx(
    program: Any, inputs: list[str], outputs: list[str], folder: Path
) -> tuple[list[str], dict[str, tuple[int, ...]]]:
    """Gives the files, and the outputs' shapes."""
    with quietly():
        # Its optimiser would fold and fuse away the ops that a report must name.
        exported = torch.onnx.export(
            program, (), input_names=inputs, output_names=outputs, optimize=False, verbose=False
        )
    origins = {node.name: Origin.of(node) for node in exported.exported_program.graph.nodes}
    graph = exported.model.graph
    for node in graph:
        made_from = re.match(r"%(\w+)", node.metadata_props.get(FX_NODE, ""))
        if made_from is None or made_from[1] not in origins:
            continue
        origin = origins[made_from[1]]
        node.metadata_props.clear()
        node.metadata_props[SCOPES] = repr(["", origin.module, origin.op])
        node.metadata_props[TRACE] = origin.trace
        if origin.is_backward:
            node.name = f"backward/{origin.op}/{node.name}"
    exported.save(folder / "model.onnx", external_data=True)
    shapes = {
        name: tuple(size if isinstance(size, int) else -1 for size in value.shape or ())
        for name, value in zip(outputs, graph.outputs, strict=True)
    }
    return ["model.onnx", *(path.name for path in folder.glob("model.onnx.*"))], shapes
