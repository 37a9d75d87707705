"""Parts of the TensorFlow programs that the tests watch. `# here` marks the line to blame."""

import contextlib

import keras
import numpy as np
import tensorflow as tf

import opdiff


def data(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("f")


def watched(function, **options):
    watch = opdiff.watch(**options)
    with contextlib.suppress(opdiff.Diverged), watch:
        function()
    assert "opdiff itself failed" not in watch.report.text, watch.report.text
    return watch.report


def blamed(report, cause, phase=None, step=None):
    """The culprit's JSON, if it is the one that is described."""
    culprit = report.data["culprit"]
    assert culprit and culprit["source"]["text"].endswith("# here"), report.text
    assert culprit["cause"] == cause, report.text
    assert phase in (None, culprit["phase"]) and step in (None, culprit["step"]), report.text
    return culprit


def around(function, policy="float32"):
    """A small model with a function between its two layers."""
    keras.utils.set_random_seed(0)
    layers = keras.layers
    middle = layers.Lambda(function, lambda shape: shape, dtype=policy, name="middle")
    first, last = layers.Dense(8, use_bias=False, dtype=policy), layers.Dense(2, dtype=policy)
    return keras.Sequential([keras.Input((4,)), first, middle, last])


def batches(bad=None, change=None, count=4):
    """`change` is applied to the batch at that place."""
    return [
        change(data(6, 4, seed=at)) if at == bad else data(6, 4, seed=at) for at in range(count)
    ]


def fit(model, inputs, optimizer=None, callbacks=None, **options):
    model.compile(optimizer or "adam", "mse", **options)
    x = np.concatenate(inputs)
    history = model.fit(x, np.tanh(x[:, :2]), 6, shuffle=False, verbose=0, callbacks=callbacks)
    return history.history["loss"]


def custom_step(model, optimizer=None):
    optimizer = optimizer or keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)

    def step(x):
        with tf.GradientTape() as tape:
            error = tf.cast(model(x, training=True), tf.float32) - tf.tanh(x[:, :2])
            loss = tf.reduce_mean(tf.square(error))
            scaled = optimizer.scale_loss(loss)
        optimizer.apply(tape.gradient(scaled, model.trainable_variables), model.trainable_variables)
        return loss

    return step


def in_turn(step, inputs):
    return [float(step(tf.constant(x))) for x in inputs]


def over_dataset(model, inputs, optimizer=None):
    step = custom_step(model, optimizer)

    @tf.function
    def epoch(dataset):
        total = 0.0
        for x in dataset:
            total += step(x)
        return total

    return float(epoch(tf.data.Dataset.from_tensor_slices(np.stack(inputs))))


# Each takes a model, its batches and perhaps an optimiser, and gives the losses.
STYLES = {
    "fit": fit,
    "fit, two steps a call": lambda *args: fit(*args, steps_per_execution=2),
    "compiled fit": lambda *args: fit(*args, jit_compile=True),
    "function": lambda model, x, *more: in_turn(tf.function(custom_step(model, *more)), x),
    "eager": lambda model, x, *more: in_turn(custom_step(model, *more), x),
    "eager around a function": lambda model, x, *more: in_turn(
        custom_step(traced(model), *more), x
    ),
    "dataset": over_dataset,
}


def traced(model):
    function = tf.function(lambda x, training: model(x, training=training))
    function.trainable_variables = model.trainable_variables
    return function
