"""Writes a decoder of Llama's design with random weights, one matrix at a time."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

HEAD = 128


@dataclass(frozen=True)
class Sizes:
    """The defaults are Llama-7B's. With no vocabulary, it has only the layers."""

    layers: int = 32
    width: int = 4096
    hidden: int = 11008
    vocabulary: int = 32000
    tokens: int = 128
    dtype: str = "float16"


class Builder:
    def __init__(self, folder: Path, dtype: str) -> None:
        self.dtype = np.dtype(dtype)
        self.code = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.data = folder / "weights.bin"
        self.data.write_bytes(b"")
        self.random = np.random.default_rng(0)
        self.noise = self.random.standard_normal(1 << 23, "f")

    def op(self, kind: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def constant(self, value: Any, dtype: Any = None) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(value, dtype or self.dtype), name))
        return name

    def weight(self, rows: int, columns: int, deviation: float = 0) -> str:
        """Each row is a stretch of the same noise, since drawing 7 billion values takes minutes."""
        noise = (self.noise * (deviation or 0.5 / math.sqrt(rows))).astype(self.dtype)
        tensor = onnx.TensorProto(
            name=f"weight_{len(self.constants)}", dims=[rows, columns], data_type=self.code
        )
        tensor.data_location = onnx.TensorProto.EXTERNAL
        with self.data.open("ab") as file:
            tensor.external_data.add(key="location", value=self.data.name)
            tensor.external_data.add(key="offset", value=str(file.tell()))
            tensor.external_data.add(key="length", value=str(rows * columns * noise.itemsize))
            for start in self.random.integers(0, noise.size - columns, rows):
                file.write(noise[start : start + columns].data)
        self.constants.append(tensor)
        return str(tensor.name)

    def save(self, path: Path, inputs: list[Any], output: str, opset: int = 18) -> Path:
        result = onnx.ValueInfoProto(name=output)
        graph = helper.make_graph(self.nodes, "model", inputs, [result], self.constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]), path)
        return path


def normalised(b: Builder, x: str) -> str:
    wide = b.op("Cast", x, to=onnx.TensorProto.FLOAT)
    mean = b.op("ReduceMean", b.op("Mul", wide, wide), b.constant([-1], "int64"))
    root = b.op("Sqrt", b.op("Add", mean, b.constant(1e-6, "f")))
    return b.op("Cast", b.op("Div", wide, root), to=b.code)


def attention(b: Builder, x: str, sizes: Sizes) -> str:
    tokens, width = sizes.tokens, sizes.width
    angles = np.tile(np.outer(np.arange(tokens), 1e4 ** -np.linspace(0, 1, HEAD // 2)), 2)

    def heads() -> str:
        product = b.op("MatMul", x, b.weight(width, width))
        split = b.op("Reshape", product, b.constant([1, tokens, -1, HEAD], "int64"))
        return b.op("Transpose", split, perm=[0, 2, 1, 3])

    def rotated(y: str) -> str:
        swapped = b.op("Gather", y, b.constant(np.roll(range(HEAD), HEAD // 2), "int64"), axis=3)
        sines = b.constant(np.sin(angles) * np.repeat([-1, 1], HEAD // 2))
        return b.op("Add", b.op("Mul", y, b.constant(np.cos(angles))), b.op("Mul", swapped, sines))

    keys = b.op("Transpose", rotated(heads()), perm=[0, 1, 3, 2])
    scores = b.op("Mul", b.op("MatMul", rotated(heads()), keys), b.constant(HEAD**-0.5))
    masked = b.op("Add", scores, b.constant(np.triu(np.full((tokens, tokens), -np.inf), 1)))
    mixed = b.op("Transpose", b.op("MatMul", b.op("Softmax", masked), heads()), perm=[0, 2, 1, 3])
    merged = b.op("Reshape", mixed, b.constant([1, tokens, width], "int64"))
    return b.op("MatMul", merged, b.weight(width, width))


def feed_forward(b: Builder, x: str, sizes: Sizes) -> str:
    gate, up = (b.op("MatMul", x, b.weight(sizes.width, sizes.hidden)) for _ in range(2))
    gated = b.op("Mul", b.op("Mul", gate, b.op("Sigmoid", gate)), up)
    return b.op("MatMul", gated, b.weight(sizes.hidden, sizes.width))


def write_llama(folder: Path, sizes: Sizes) -> Path:
    b = Builder(folder, sizes.dtype)
    x = "x"
    given = helper.make_tensor_value_info(x, b.code, [1, sizes.tokens, sizes.width])
    if sizes.vocabulary:
        given = helper.make_tensor_value_info(x, onnx.TensorProto.INT64, [1, sizes.tokens])
        x = b.op("Gather", b.weight(sizes.vocabulary, sizes.width, 1), x)
    for _ in range(sizes.layers):
        x = b.op("Add", x, attention(b, normalised(b, x), sizes))
        x = b.op("Add", x, feed_forward(b, normalised(b, x), sizes))
    if sizes.vocabulary:
        x = b.op("MatMul", normalised(b, x), b.weight(sizes.width, sizes.vocabulary), name="logits")
    return b.save(folder / "model.onnx", [given], x)
