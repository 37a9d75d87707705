#!/usr/bin/env python3
"""Writes a capsule layer, and a recording of it with the fault of CUDA 10.0's batched matmul.

TensorFlow computes the recording on the CPU. This script then puts the fault in: the products from
the 65,535th on keep what the buffer held before.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
BATCH, INPUTS, OUTPUTS = 8, 1152, 10
WRITTEN = 65_535


def main() -> None:
    folder = Path(__file__).parent
    rng = np.random.default_rng(0)
    # Few distinct values, so that the files compress to a size fit for a repository.
    weights = np.tile(rng.normal(0, 0.1, (1, 8, OUTPUTS, 2, 2)), (1, INPUTS // 8, 1, 1, 1))
    capsules = np.tile(rng.normal(0, 1, (BATCH, 8, 1, 2, 1)), (1, INPUTS // 8, 1, 1, 1)).astype("f")
    with tf.Graph().as_default() as graph, v1.Session() as session:
        u = v1.placeholder(tf.float32, capsules.shape, "u")
        seed = tf.constant(weights[:, :8].astype("f"), name="weights")
        w_tiled = tf.tile(seed, [BATCH, INPUTS // 8, 1, 1, 1], "w_tiled")
        u_tiled = tf.tile(u, [1, 1, OUTPUTS, 1, 1], "u_tiled")
        u_hat = tf.matmul(w_tiled, u_tiled, name="u_hat")
        total = tf.reduce_mean(u_hat, 1, name="total")
        square = tf.reduce_sum(tf.square(total), -2, keepdims=True, name="length")
        tf.multiply(total, tf.sqrt(square) / (1 + square), "squashed")
        products = session.run(u_hat, {u: capsules})
        products.reshape(-1, 2)[WRITTEN:] = 3e20
        ops = [op for op in graph.get_operations() if op.inputs]
        wanted = {op.name: op.outputs[0] for op in ops}
        recording = session.run(wanted, {u: capsules, u_hat: products})
    (folder / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString(deterministic=True))
    np.savez_compressed(folder / "inputs.npz", u=capsules)
    np.savez_compressed(folder / "recording.npz", **recording)


if __name__ == "__main__":
    main()
