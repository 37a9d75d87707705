"""Sound programs raise no alarm, and compute what they compute alone."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from training import STYLES, around, batches, data, watched


@pytest.mark.parametrize("style", STYLES)
def test_watching_and_checking_change_no_result(style):
    def train():
        tf.random.set_seed(0)
        # XLA seeds its own generator.
        noisy = tf.tanh if "compiled" in style else lambda x: tf.nn.dropout(x, 0.2, seed=1)
        model = around(noisy, "mixed_float16")
        optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.Adam(), 2.0**18)
        runs.append((STYLES[style](model, batches(count=6), optimizer), model.get_weights()))
        return 6 - int(optimizer.inner_optimizer.iterations)

    runs = []
    skipped = train()
    report = watched(train, check=True)
    assert report.agrees and report.data["checked_ops"] > 100, report
    assert report.data["steps"] == 6 and report.data["skipped_steps"] == skipped > 0
    assert runs[0][0] == runs[1][0] and all(map(np.array_equal, runs[0][1], runs[1][1]))


def test_masks_recurrences_validation_and_saving_are_sound(tmp_path):
    def train():
        tokens = keras.Input((6,), dtype="int32")
        x = keras.layers.Embedding(20, 8, mask_zero=True, dtype="mixed_float16")(tokens)
        x = keras.layers.MultiHeadAttention(2, 4, dropout=0.1, dtype="mixed_float16")(x, x)
        x = keras.layers.GRU(4, dtype="mixed_float16")(x)
        model = keras.Model(tokens, keras.layers.Dense(3, "softmax")(x))
        model.compile("rmsprop", "sparse_categorical_crossentropy", metrics=["accuracy"])
        x = np.tril(np.arange(48).reshape(8, 6) % 19 + 1, 1)
        model.fit(x, np.arange(8) % 3, 3, validation_split=0.25, verbose=0)
        tf.train.Checkpoint(model).restore(tf.train.Checkpoint(model).save(tmp_path / "saved"))

    report = watched(train, check=True)
    assert report.agrees and report.data["steps"] == 2, report


def test_two_optimisers_that_take_turns_make_one_step_with_a_gradient_penalty():
    def train():
        maker, judge = around(tf.tanh), keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
        optimizers = keras.optimizers.SGD(), keras.optimizers.SGD()
        for x in batches(count=3):
            with tf.GradientTape(persistent=True) as tape:
                fake = maker(x)
                with tf.GradientTape() as inner:
                    inner.watch(fake)
                    scores = judge(fake)
                loss = tf.reduce_mean(scores) + tf.reduce_mean(inner.gradient(scores, fake) ** 2)
            for optimizer, model in zip(optimizers, (maker, judge), strict=True):
                weights = model.trainable_variables
                optimizer.apply(tape.gradient(loss, weights), weights)

    report = watched(train, check=True)
    assert report.agrees and report.data["steps"] == 3, report


def test_an_intended_infinity_and_a_scaler_of_the_program_s_own_are_no_faults():
    best, weights = tf.Variable(np.inf), tf.Variable(data(4, 2))

    @tf.function
    def step(x, scale):
        with tf.GradientTape() as tape:
            y = tf.cast(x, tf.float16) @ tf.cast(weights, tf.float16)
            loss = tf.reduce_mean(tf.square(tf.cast(y, tf.float32)))
            scaled = loss * scale
        gradient = tape.gradient(scaled, weights) / scale
        is_finite = tf.reduce_all(tf.math.is_finite(gradient))
        weights.assign_sub(tf.where(is_finite, 0.1 * gradient, 0))
        best.assign(tf.where(is_finite, tf.minimum(best, loss), best))
        return tf.norm(gradient), tf.where(x > 0, x, -np.inf)

    norms = []
    scales = tf.constant([2.0**24, 2.0**22, 8, 8])
    pairs = list(zip(batches(), scales, strict=True))
    report = watched(lambda: norms.extend(float(step(*each)[0]) for each in pairs), check=True)
    assert report.agrees and not np.isfinite(norms[0]) and np.isfinite(norms[3]), report
