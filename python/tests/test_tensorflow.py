import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import drift, line_of, reference_outputs

import opdiff

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype("f")


class Capsules(keras.layers.Layer):
    """Routing by agreement, from 32 capsules to 10."""

    def build(self, shape):
        start = keras.initializers.RandomNormal(stddev=0.2, seed=0)
        self.transforms = self.add_weight((1, shape[1], 10, 6, shape[2]), start, name="transforms")

    def call(self, u):
        tiled = tf.tile(u[:, :, None, :, None], [1, 1, 10, 1, 1])
        votes = tf.matmul(tf.tile(self.transforms, [u.shape[0], 1, 1, 1, 1]), tiled)[..., 0]
        logits = tf.zeros(votes.shape[:3])
        for _ in range(3):
            total = tf.reduce_sum(tf.nn.softmax(logits)[..., None] * votes, 1, keepdims=True)
            square = tf.reduce_sum(tf.square(total), -1, keepdims=True)
            squashed = total * tf.sqrt(square) / (1 + square)
            logits += tf.reduce_sum(votes * squashed, -1)
        return squashed[:, 0]


def recorded_ops(report):
    return [op for op in report.data["ops"] if op["outputs"][0]["target"] is not None]


def test_a_capsule_layer_is_recorded_and_agrees():
    layer, u = Capsules(), floats(2, 32, 4)
    layer(u)
    report = opdiff.assert_agrees(layer, u, record=True)
    assert report.data["target"]["kind"] == "recorded"
    assert {group["reason"] for group in report.data["not_judged"]} <= {
        "not needed for the outputs"
    }
    assert len(recorded_ops(report)) == len(report.data["ops"]) > 40
    chosen = opdiff.assert_agrees(layer, u, record="*/MatMul")
    assert [op["type"] for op in recorded_ops(chosen)] == ["BatchMatMulV2", "Identity"]


def test_a_function_keeps_its_variables_and_names_its_line(tmp_path):
    weights, offset = tf.Variable(floats(8, 8)), tf.constant(floats(8))

    def gram(features, scale):
        with tf.name_scope("style"):
            y = (features @ weights + offset) * scale
            return {"gram": tf.matmul(y, y, transpose_a=True)}

    x = floats(64, 8)
    expected = gram(x, 100.0)["gram"]
    captured = opdiff.capture(tf.function(gram), (x, 100.0), tmp_path / "gram.h5")
    weights.assign(tf.zeros_like(weights))
    report, outputs = reference_outputs(tmp_path, captured, None, precision="fp16")
    assert drift(outputs["gram"], expected) < 1e-6
    assert report.culprit.cause == "overflow"
    assert report.culprit.source == opdiff.Source("style", __file__, line_of(gram, "tf.matmul"))


def test_a_keras_model_keeps_its_policy_and_gives_its_gradients(tmp_path):
    def dense(dtype):
        keras.utils.set_random_seed(0)
        layers = [keras.layers.Dense(size, "tanh", dtype=dtype) for size in (8, 2)]
        return keras.Sequential([keras.Input((4,)), *layers])

    def loss(y):
        return tf.reduce_mean(tf.square(tf.cast(y, tf.float32)))

    x, exact = floats(16, 4), dense("float32")
    with tf.GradientTape() as tape:
        value = loss(exact(x))
    expected = tape.gradient(value, exact.trainable_variables)
    report, outputs = reference_outputs(tmp_path, dense("mixed_float16"), x, loss=loss)
    assert report.agrees, report
    assert report.data["target"]["narrowest"] == "fp16"
    assert report.loss_scale.min <= 1 <= report.loss_scale.max
    gradients = [array for name, array in outputs.items() if name.startswith("gradient/")]
    assert len(gradients) == 4
    assert all(drift(*pair) < 1e-5 for pair in zip(gradients, expected, strict=True))


def test_a_session_is_captured_and_recorded_without_a_training_step(tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, (None, 4), "x")
        weights = v1.Variable(floats(4, 3), name="weights", use_resource=False)
        bias = v1.Variable(floats(3), name="bias", use_resource=True)
        y = tf.nn.softmax(x @ weights + bias, name="y")
        loss = tf.reduce_sum(tf.square(y))
        step = v1.train.GradientDescentOptimizer(1).minimize(loss)
        session.run(v1.global_variables_initializer())
        feeds = {x: floats(5, 4)}
        session.run(step, feeds)
        trained, expected = session.run([weights, y], feeds)

        _, outputs = reference_outputs(tmp_path, session, feeds, outputs=y)
        assert drift(outputs["y:0"], expected) < 1e-6
        report = opdiff.assert_agrees(session, {"x": feeds[x]}, loss=loss, record=True)
        assert len(report.outputs) == 3
        assert (session.run(weights) == trained).all()
        with pytest.raises(TypeError, match="outputs="):
            opdiff.check(session, feeds)
