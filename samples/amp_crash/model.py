#!/usr/bin/env python3
"""Writes two dumps like those that TensorFlow's mixed-precision pass leaves before it aborts.

Both use custom ops and `tf.map_fn`. The first has two more nodes, which shift the names of the
others. In it, one node inside a loop has lost the attribute that gives its type.
"""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1


def build(checks_shape: bool) -> Any:
    rng = np.random.default_rng(0)
    with tf.Graph().as_default() as graph:
        points = v1.placeholder(tf.float32, [None, 8, 4], "points")
        if checks_shape:
            points = tf.reshape(points, tf.shape(points))
        x = tf.sin(points, name="sampled")
        x = tf.reshape(x, [tf.shape(x)[0], 8, 4])
        for _ in range(2):
            weights = tf.constant(rng.normal(size=(4, 4)).astype("f"))
            x = tf.map_fn(lambda rows, weights=weights: tf.nn.relu(rows @ weights), x)
        tf.cos(x, name="grouped")
    dump = graph.as_graph_def()
    custom = {"sampled": "FarthestPointSample", "grouped": "GroupPoint"}
    for node in dump.node:
        node.op = custom.get(node.name, node.op)
        if checks_shape and node.op == "Relu" and node.name.startswith("map_1/"):
            del node.attr["T"]
    return dump


def main() -> None:
    v1.disable_control_flow_v2()
    for number, checks_shape in [(1, True), (2, False)]:
        path = Path(__file__).parent / f"graphdef_preop_{number}.pb.txt"
        path.write_text(str(build(checks_shape)))


if __name__ == "__main__":
    main()
