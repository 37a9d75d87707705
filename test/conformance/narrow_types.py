#!/usr/bin/env python3
"""Derives the table of what `opdiff fix` may narrow, and checks that the checked-in one equals it.

An op may get a 16-bit type if its schema allows that. For FP16, ONNX Runtime must also run it on a
CPU, where every other provider falls back to. The registry of kernels does not tell all, as a
kernel may refuse an attribute and a function's body may hold FP32 constants. So each of ONNX's node
tests is also narrowed, checked and run, in every version of its op.
"""

import argparse
import sys
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnx.backend.test.loader import load_model_tests
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

TABLE = Path(__file__).parents[2] / "src/import/onnx/writer/narrow_type_rows.h"
DOMAINS = ("", "com.microsoft")
FP32, FP16, BF16 = "tensor(float)", "tensor(float16)", "tensor(bfloat16)"
PROBES_OF_A_FORM = 3


class Schema:
    """One version of an op, from either package."""

    def __init__(self, schema, type_of):
        self.key = schema.domain, schema.name
        self.since = schema.since_version
        self.allowed = {x.type_param_str: x.allowed_type_strs for x in schema.type_constraints}
        self.inputs = [type_of(x) for x in schema.inputs]
        self.outputs = [type_of(x) for x in schema.outputs]
        floats = [x for x in self.outputs + self.inputs if FP32 in self.allowed.get(x, [x])]
        self.main = floats[0] if floats else None

    def signature(self, narrow):
        """See narrow_types.h."""

        def letter(variable):
            if narrow not in self.allowed.get(variable, []):
                return "-"
            if variable == self.main:
                return "T"
            return "o" if variable in self.inputs else "-"

        if letter(self.main) != "T":
            return ""
        return ">".join("".join(map(letter, side)) for side in (self.inputs, self.outputs))


def all_schemas():
    """By domain and name, oldest first."""
    standard = [Schema(x, lambda x: x.type_str) for x in onnx.defs.get_all_schemas_with_history()]
    known = {schema.key for schema in standard}
    own = [Schema(x, lambda x: x.typeStr) for x in runtime.get_all_operator_schema()]
    versions = defaultdict(list)
    for schema in sorted(standard + [x for x in own if x.key not in known], key=lambda x: x.since):
        if schema.key[0] in DOMAINS:
            versions[schema.key].append(schema)
    return dict(sorted(versions.items())), known


def kernel_types(kernels, schema):
    return {
        allowed
        for kernel in kernels[schema.key]
        if kernel.version_range[0] <= schema.since <= kernel.version_range[1]
        for allowed in kernel.type_constraints.get(schema.main, [])
    }


def runs(node, opset, feeds, outputs, only_checks=False):
    inputs = [declared(name, x) for name, x in feeds.items()]
    graph = helper.make_graph([node], "probe", inputs, [declared(*x) for x in outputs.items()])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    try:
        onnx.checker.check_model(model, full_check=True)
        if not only_checks:
            onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    except Exception:  # The two packages' errors have no other base in common.
        return False
    return True


def declared(name, x):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)


def narrowed(tensors, names, letters, dtype=np.float16):
    letter = {name: letters[min(at, len(letters) - 1)] for at, name in enumerate(names)}
    return {
        name: x.astype(dtype) if x.dtype == "f" and letter[name] != "-" else x
        for name, x in tensors.items()
    }


def single_node_tests():
    """By op: the node, its inputs and its outputs."""
    tests = defaultdict(list)
    for test in sorted(load_model_tests(kind="node"), key=lambda test: test.name):
        graph = test.model.graph
        sides = zip((graph.input, graph.output), test.data_sets[0], strict=True)
        feeds, outputs = ({x.name: y for x, y in zip(*side, strict=False)} for side in sides)
        arrays = [*feeds.values(), *outputs.values()]
        if len(graph.node) == 1 and all(isinstance(x, np.ndarray | np.generic) for x in arrays):
            feeds = {name: np.asarray(x) for name, x in feeds.items()}
            tests[graph.node[0].domain, graph.node[0].op_type].append(
                (graph.node[0], feeds, outputs)
            )
    return tests


def failing_forms(schema, tests):
    """The values of text attributes with which FP32 runs and FP16 does not. "" stands for all."""
    inputs, outputs = schema.signature(FP16).split(">")
    passed, failed = defaultdict(int), set()
    for node, feeds, results in tests:
        texts = [x for x in node.attribute if x.type == onnx.AttributeProto.STRING]
        form = frozenset(f"{x.name}={x.s.decode()}" for x in texts)
        if passed[form] >= PROBES_OF_A_FORM or all(x.dtype != "f" for x in feeds.values()):
            continue
        if not runs(node, schema.since, feeds, results):
            continue
        halves = narrowed(feeds, node.input, inputs), narrowed(results, node.output, outputs)
        if runs(node, schema.since, *halves):
            passed[form] += 1
        else:
            failed.add(form)
    sound = {setting for form, count in passed.items() if count for setting in form}
    if failed and not any(passed.values()):
        return {""}
    return {setting for form in failed for setting in form - sound or {""}}


def passes_the_checker_in_bf16(schema, tests):
    inputs, outputs = schema.signature(BF16).split(">")
    for node, feeds, results in tests[:PROBES_OF_A_FORM]:
        sides = (feeds, node.input, inputs), (results, node.output, outputs)
        narrow = [narrowed(*side, ml_dtypes.bfloat16) for side in sides]
        passes = partial(runs, node, schema.since, only_checks=True)
        if passes(feeds, results) and not passes(*narrow):
            return False
    return True


def rows():
    versions, standard = all_schemas()
    kernels = defaultdict(list)
    for kernel in runtime.get_all_opkernel_def():
        kernels[kernel.domain, kernel.op_name].append(kernel)
    tests = single_node_tests()
    for key, schemas in versions.items():
        last = ("", "", "")
        for schema in schemas:
            fp16, bf16 = schema.signature(FP16), schema.signature(BF16)
            types = kernel_types(kernels, schema)
            # The runtime puts Casts around an FP32 kernel, if the op takes its type from an input.
            if types and FP16 not in types and schema.main not in schema.inputs:
                fp16 = ""
            if key not in standard and BF16 not in types:
                bf16 = ""
            probes = tests[key] if schema.main in schema.inputs else []
            if bf16 and not passes_the_checker_in_bf16(schema, probes):
                bf16 = ""
            failing = failing_forms(schema, probes) if fp16 else set()
            row = ("", bf16, "") if "" in failing else (fp16, bf16, " ".join(sorted(failing)))
            if row != last:
                texts = ", ".join(f'"{x}"' for x in row)
                yield f'{{"{key[0]}", "{key[1]}", {schema.since}, {texts}}},'
            last = row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true", help="write the table anew")
    args = parser.parse_args()
    heading = (
        f"// From ONNX {onnx.__version__} and ONNX Runtime {onnxruntime.__version__}. "
        "test/conformance/narrow_types.py writes this."
    )
    onnxruntime.set_default_logger_severity(4)
    with warnings.catch_warnings(action="ignore"):
        lines = [heading, "// clang-format off", *rows()]
    if args.update:
        TABLE.write_text("\n".join([*lines, ""]))
    stored = TABLE.read_text().splitlines()
    for line in sorted(set(lines) ^ set(stored)):
        print("missing:" if line in lines else "no longer so:", line)
    print(f"{TABLE.name}: {len(stored) - 2} rows, {'as' if lines == stored else 'not as'} derived")
    return 0 if lines == stored else 1


if __name__ == "__main__":
    sys.exit(main())
