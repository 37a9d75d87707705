"""Copies of a model with a fault in a known place."""

from pathlib import Path

import numpy as np
import onnx

# Each is a series of ops that undo each other, but for range or rounding.
FAULTS: dict[str, list[tuple[str, float]]] = {
    "overflow": [("Mul", 1000), ("Mul", 1000), ("Div", 1000), ("Div", 1000)],
    "underflow": [("Div", 30000), ("Div", 30000), ("Mul", 30000), ("Mul", 30000)],
    "cancellation": [("Add", 30000), ("Sub", 30000)],
}


def with_fault(path: Path, cause: str, share: float = 0.5) -> Path:
    """After that share of the products with a weight. It lies beside the model, and its data."""
    model = onnx.load(path, load_external_data=False)
    nodes = model.graph.node
    weights = {x.name: x.data_type for x in model.graph.initializer}
    products = [
        at
        for at, node in enumerate(nodes)
        if node.op_type in ("Conv", "MatMul") and node.input[1] in weights
    ]
    place = products[int(len(products) * share)]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(weights[nodes[place].input[1]])
    names = [f"fault_{step}" for step in range(len(FAULTS[cause]))] + [nodes[place].output[0]]
    nodes[place].output[0] = names[0]
    for step, (kind, value) in enumerate(FAULTS[cause]):
        constant = onnx.numpy_helper.from_array(np.array(value, dtype), f"factor_{step}")
        model.graph.initializer.append(constant)
        node = onnx.helper.make_node(kind, [names[step], constant.name], [names[step + 1]])
        node.name = f"planted_{step}"
        nodes.insert(place + 1 + step, node)
    faulty = path.with_name("faulty.onnx")
    faulty.write_bytes(model.SerializeToString())
    return faulty
