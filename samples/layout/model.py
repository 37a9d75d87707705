#!/usr/bin/env python3
"""Writes a small frozen MobileNet in NHWC, the same moved to NCHW, and what TensorFlow gives.

The move has a slip: the global average still runs over axes 1 and 2. Since the last layer has as
many channels as columns, no shape gives that away. `sequences.pb` holds a VAE over static, dynamic
and bidirectional RNNs, whose ops a compiler would need too.
"""

import os
from pathlib import Path
from typing import Any

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # the RNN cells of TensorFlow 1 are in tf-keras

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
FOLDER = Path(__file__).parent


def mobilenet(layout: str) -> Any:
    rng = np.random.default_rng(0)

    def weights(*shape: int) -> Any:
        return rng.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape).astype("f")

    def norm(x: Any, channels: int, name: str) -> Any:
        scale, offset, mean, variance = rng.uniform(0.5, 1, (4, channels)).astype("f")
        y = v1.nn.fused_batch_norm(x, scale, offset, mean, variance, 1e-3, layout, False, name)[0]
        return tf.nn.relu6(y, f"{name}_relu")

    x = v1.placeholder(tf.float32, [1, 16, 16, 3], "image")
    if layout == "NCHW":
        x = tf.transpose(x, [0, 3, 1, 2], name="to_nchw")
    x = norm(tf.nn.conv2d(x, weights(3, 3, 3, 4), 2, "SAME", layout, name="stem"), 4, "stem_norm")
    x = tf.nn.depthwise_conv2d(x, weights(3, 3, 4, 1), [1] * 4, "SAME", layout, name="depthwise")
    x = norm(x, 4, "depthwise_norm")
    x = tf.nn.conv2d(x, weights(1, 1, 4, 8), 1, "SAME", layout, name="pointwise")
    x = tf.reduce_mean(norm(x, 8, "pointwise_norm"), [1, 2], name="pool")
    return tf.matmul(x, weights(8, 5), name="logits")


def sequences() -> Any:
    def cell(name: str) -> Any:
        return v1.nn.rnn_cell.LSTMCell(4, name=name)

    steps = v1.placeholder(tf.float32, [2, 3, 4], "steps")
    both = v1.nn.bidirectional_dynamic_rnn(cell("forward"), cell("backward"), steps, dtype="float")
    state = v1.nn.dynamic_rnn(cell("encoder"), tf.concat(both[0], 2), dtype="float")[1].h
    mean, log_variance = tf.split(state, 2, 1)
    code = mean + tf.exp(log_variance / 2) * tf.random.normal(tf.shape(mean))
    return tf.stack(v1.nn.static_rnn(cell("decoder"), [code] * 3, dtype="float")[0], 1, "decoded")


def freeze(session: Any, output: Any, name: str) -> None:
    session.run(v1.global_variables_initializer())
    frozen = v1.graph_util.convert_variables_to_constants(
        session, session.graph_def, [output.op.name]
    )
    (FOLDER / name).write_bytes(frozen.SerializeToString(deterministic=True))


def main() -> None:
    v1.disable_control_flow_v2()
    v1.disable_resource_variables()
    image = np.random.default_rng(1).uniform(-2, 2, (1, 16, 16, 3)).astype("f")
    np.savez(FOLDER / "inputs.npz", image=image)
    with tf.Graph().as_default(), v1.Session() as session:
        freeze(session, mobilenet("NHWC"), "nhwc.pb")
        wanted = {name: f"{name}:0" for name in ("pool", "logits")}
        np.savez(FOLDER / "nhwc_results.npz", **session.run(wanted, {"image:0": image}))
    with tf.Graph().as_default(), v1.Session() as session:
        freeze(session, mobilenet("NCHW"), "nchw.pb")
    with tf.Graph().as_default(), v1.Session() as session:
        v1.set_random_seed(0)
        freeze(session, sequences(), "sequences.pb")


if __name__ == "__main__":
    main()
