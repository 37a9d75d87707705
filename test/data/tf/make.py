#!/usr/bin/env python3
"""Writes the graphs in this folder, and what TensorFlow computes for them.

Needs `pip install tensorflow-cpu`. The tests read the files, and so run without it.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import tensorflow as tf

import amp_cases
import flow_cases
import op_cases

v1 = tf.compat.v1


def write_cases(stem, cases, feeds=None):
    """Each result of `cases` becomes an output of the graph, with TensorFlow's value."""
    with tf.Graph().as_default():
        inputs = {k: v1.placeholder(x.dtype, x.shape, k) for k, x in (feeds or {}).items()}
        outputs = {}
        for name, results in cases(**inputs):
            for index, result in enumerate(tf.nest.flatten(results)):
                label = f"result/{name}.{index}"
                outputs[label] = tf.identity(result, label)
        with v1.Session() as session:
            session.run(v1.global_variables_initializer())
            values = session.run(outputs, {inputs[k]: x for k, x in (feeds or {}).items()})
        # As in a SavedModel, so that the defaults are tested too.
        stripped = v1.train.export_meta_graph(strip_default_attrs=True).graph_def
    Path(f"{stem}.pb").write_bytes(stripped.SerializeToString(deterministic=True))
    np.savez_compressed(f"{stem}.npz", **values)


def write_training_step():
    """TensorFlow 1: both kinds of variable, an optimiser, a summary and a saver with other keys."""
    rng = np.random.default_rng(1)
    feeds = {"x": rng.normal(size=(8, 6)).astype("f"), "labels": rng.integers(0, 3, 8)}
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [None, 6], "x")
        labels = v1.placeholder(tf.int64, [None], "labels")
        hidden = v1.get_variable("hidden", [6, 5], use_resource=False)
        top = v1.get_variable("top", [5, 3], use_resource=True)
        logits = tf.tanh(x @ hidden) @ top
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        loss = tf.reduce_mean(losses, name="loss")
        v1.summary.scalar("logged", loss)
        optimiser = v1.train.MomentumOptimizer(0.1, 0.9)
        pairs = optimiser.compute_gradients(loss)
        step = optimiser.apply_gradients(pairs)
        saver = v1.train.Saver({"first": hidden, "second": top}, save_relative_paths=True)
        with v1.Session() as session:
            session.run(v1.global_variables_initializer())
            feed = {x: feeds["x"], labels: feeds["labels"]}
            session.run(step, feed)
            saver.save(session, "training/model.ckpt", strip_default_attrs=True)
            wanted = {t.op.name: t for t in [loss, *(gradient for gradient, _ in pairs)]}
            np.savez("training/expected.npz", **session.run(wanted, feed))
            v1.saved_model.simple_save(
                session, "saved_model_1", {"features": x}, {"scores": logits}
            )
            np.savez("saved_model_1/expected.npz", scores=session.run(logits, feed))
    np.savez("training/inputs.npz", **feeds)
    np.savez("saved_model_1/inputs.npz", features=feeds["x"])


def write_saved_model():
    """TensorFlow 2: a call within a call, a variable read in a loop, and a tape."""
    rng = np.random.default_rng(2)
    module = tf.Module()
    module.weights = tf.Variable(rng.normal(size=(4, 4)).astype("f"))
    module.table = tf.Variable(rng.normal(size=(5, 4)).astype("f"))
    layer = tf.function(lambda h: tf.tanh(h @ module.weights, "squash"))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32, "ids")])
    def serve(ids):
        with tf.GradientTape() as tape:
            state = tf.gather(module.table, ids)
            for _ in tf.range(3):
                state = layer(state)
            loss = tf.reduce_sum(state**2)
        return {"state": state, "slope": tape.gradient(loss, module.weights)}

    tf.saved_model.save(module, "saved_model_2", signatures=serve)
    ids = np.array([4, 0, 2], np.int32)
    np.savez("saved_model_2/inputs.npz", ids=ids)
    np.savez("saved_model_2/expected.npz", **serve(ids))


def main():
    os.chdir(Path(__file__).parent)
    for folder in ("training", "saved_model_1", "saved_model_2"):
        shutil.rmtree(folder, ignore_errors=True)
    write_cases("ops", op_cases.cases)
    feeds = {"x": np.random.default_rng(0).normal(size=(4, 3)).astype("f")}
    np.savez("flow_inputs.npz", **feeds)
    write_cases("flow_2", flow_cases.cases, feeds)
    write_saved_model()
    v1.disable_control_flow_v2()
    write_cases("flow_1", flow_cases.cases, feeds)
    write_training_step()
    amp_cases.write("amp")
    for leftover in Path().glob("*/fingerprint.pb"):
        leftover.unlink()


if __name__ == "__main__":
    main()
