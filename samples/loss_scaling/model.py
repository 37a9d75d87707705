#!/usr/bin/env python3
"""Writes a graph that calls `tf.gradients` itself, and so gets no loss scaling."""

from pathlib import Path

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1


def main() -> None:
    folder = Path(__file__).parent
    rng = np.random.default_rng(0)
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 16], "x")
        target = v1.placeholder(tf.float32, [None, 16], "target")
        weights = [
            tf.constant(rng.normal(0, 0.25, (16, 16)).astype("f"), name=f"w{layer}")
            for layer in range(3)
        ]
        hidden = x
        for layer, weight in enumerate(weights):
            hidden = tf.tanh(tf.matmul(hidden, weight, name=f"dense{layer}"))
        # One term among several, with the small weight that such a term often has.
        loss = tf.multiply(1e-5, tf.reduce_mean((hidden - target) ** 2), name="loss")
        for layer, gradient in enumerate(tf.gradients(loss, weights)):
            tf.identity(gradient, f"w{layer}_gradient")
        wanted = ["loss", *(f"w{layer}_gradient" for layer in range(3))]
    pruned = v1.graph_util.extract_sub_graph(graph.as_graph_def(), wanted)
    (folder / "graph.pb").write_bytes(pruned.SerializeToString(deterministic=True))
    data = rng.uniform(-1, 1, (2, 64, 16)).astype("f")
    np.savez(folder / "inputs.npz", x=data[0], target=data[1])


if __name__ == "__main__":
    main()
