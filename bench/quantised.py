#!/usr/bin/env python3
"""Gives opdiff's exclusions to ONNX Runtime's quantiser, beside those of its own SQNR ranking.

It takes the folders that quantised_models.py writes. Both rankings see the samples in `seen`, and
the drift is measured in ONNX Runtime on those in `unseen`. Exits with 1 if opdiff's is the worse.
"""

import argparse
import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import qdq_loss_debug

from onnx_recorder import Tensors, quiet_options
from unseen_inputs import report_of

PRODUCTS = ("MatMul", "Gemm", "Conv")
# ONNX Runtime advises static scales for CNNs, and dynamic ones for transformers.
IS_STATIC = {"minilm": False, "resnet18": True, "smollm2": False}
TOLERANCES = {"minilm": 0.12, "resnet18": 0.02, "smollm2": 0.2}


class Batches(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: list[Tensors]) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Tensors | None:
        return next(self.samples, None)


def samples_in(folder: Path) -> list[Tensors]:
    return [dict(np.load(path)) for path in sorted(folder.glob("*.npz"))]


def exact_options() -> Any:
    """Without this a CPU that lacks VNNI would add its own saturation to the drift."""
    options = quiet_options()
    options.add_session_config_entry("session.x64quantprecision", "1")
    return options


def dequantised(codes: Any, scale: Any, zero: Any, channel_axis: int) -> Any:
    """Replaces a function of qdq_loss_debug whose time is quadratic in the channels."""
    shape = [1] * codes.ndim
    shape[channel_axis] = -1
    return (codes - zero.reshape(shape)) * scale.reshape(shape)


class Case:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self.name, self.scratch = folder.name, scratch
        self.model = folder / "model.onnx"
        self.seen, self.unseen = samples_in(folder / "seen"), samples_in(folder / "unseen")
        self.exact = self.outputs(self.model)
        graph = onnx.load(self.model).graph
        weights = {tensor.name for tensor in graph.initializer}
        self.products = [x for x in graph.node if x.op_type in PRODUCTS and x.input[1] in weights]

    def outputs(self, model: Path) -> list[Any]:
        session = onnxruntime.InferenceSession(model, exact_options())
        return [session.run(None, sample)[0].astype("d") for sample in self.unseen]

    def drift(self, model: Path) -> float:
        """The root mean square over the unseen samples."""
        pairs = zip(self.outputs(model), self.exact, strict=True)
        drifts = [np.linalg.norm(got - exact) / np.linalg.norm(exact) for got, exact in pairs]
        return float(np.sqrt(np.mean(np.square(drifts))))

    def quantised(self, excluded: list[str], static: bool | None = None) -> Path:
        path = self.scratch / "quantised.onnx"
        options = {
            "per_channel": True,
            "op_types_to_quantize": list(PRODUCTS),
            "nodes_to_exclude": excluded,
            "extra_options": {"MatMulConstBOnly": True},
        }
        if IS_STATIC[self.name] if static is None else static:
            quantization.quantize_static(self.model, path, Batches(self.seen), **options)
        else:
            quantization.quantize_dynamic(self.model, path, **options)
        return path

    def activations(self, model: Path) -> Any:
        augmented = self.scratch / "augmented.onnx"
        qdq_loss_debug.modify_model_output_intermediate_tensors(model, augmented)
        return qdq_loss_debug.collect_activations(str(augmented), Batches(self.seen))

    def sqnr_rankings(self) -> dict[str, list[str]]:
        """Its figures are for the tensors of a QDQ model. A product gets its worst tensor's."""
        qdq = self.quantised([], static=True)
        weights = qdq_loss_debug.compute_weight_error(
            qdq_loss_debug.create_weight_matching(str(self.model), str(qdq))
        )
        matching = qdq_loss_debug.create_activation_matching(
            self.activations(qdq), self.activations(self.model)
        )
        errors = qdq_loss_debug.compute_activation_error(
            {name: match for name, match in matching.items() if "float" in match}
        )

        def ranking(kind: str, with_results: bool) -> list[str]:
            def sqnr(node: onnx.NodeProto) -> float:
                tensors = [node.input[0], *(node.output if with_results else [])]
                figures = [errors[x][kind] for x in tensors if kind in errors.get(x, {})]
                return float(min([weights.get(node.input[1], np.inf), *figures]))

            return [node.name for node in sorted(self.products, key=sqnr)]

        return {
            "operands": ranking("qdq_err", with_results=False),
            "operands and result": ranking("qdq_err", with_results=True),
            "against the float model": ranking("xmodel_err", with_results=True),
        }


def compare(opdiff: Path, folder: Path, scratch: Path) -> bool:
    case = Case(folder, scratch)
    file = case.quantised([])
    before = case.drift(file)
    fixed = scratch / "fixed.onnx"
    given: list[str | Path] = [file, "--reference", case.model, "--inputs", folder / "seen"]
    tolerance = str(TOLERANCES[case.name])
    report = report_of(opdiff, "fix", *given, "--tolerance", tolerance, "-o", fixed)
    excluded = report["keep_fp32"]
    print(f"{case.name}: {len(case.products)} products, drift {before:.3f} with none left out")
    print(f"  opdiff leaves out {len(excluded)}, {1 - report['fix']['low_share']:.1%} of the work:")
    print(f"    {', '.join(excluded)}")
    print(f"  the file that it wrote: {case.drift(fixed):.3f}")
    ours = case.drift(case.quantised(excluded))
    print(f"  its list in the quantiser: {ours:.3f}", flush=True)
    theirs = []
    for name, ranking in case.sqnr_rankings().items():
        theirs.append(case.drift(case.quantised(ranking[: len(excluded)])))
        print(f"  as many by the SQNR of {name}: {theirs[-1]:.3f}", flush=True)
    return ours <= min(theirs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--opdiff", type=Path, default=Path("build/opdiff"))
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    qdq_loss_debug._run_dequantize_linear = dequantised
    with tempfile.TemporaryDirectory() as scratch:
        won = [compare(args.opdiff, folder, Path(scratch)) for folder in args.folders]
    return 0 if all(won) else 1


if __name__ == "__main__":
    sys.exit(main())
