"""A step of one's own under mixed precision, which takes the gradients of the unscaled loss.

Nothing becomes NaN, and nothing is learnt. With the argument `sound`, the loss is scaled.
"""

import sys
from typing import Any

import keras
import tensorflow as tf

IS_SCALED = "sound" in sys.argv[1:]

keras.utils.set_random_seed(0)
keras.mixed_precision.set_global_policy("mixed_float16")
model = keras.Sequential([keras.Input((16,)), *(keras.layers.Dense(16, "tanh") for _ in range(2))])
optimizer = keras.optimizers.Adam(1e-2, epsilon=1e-12)
if IS_SCALED:
    optimizer = keras.optimizers.LossScaleOptimizer(optimizer)


@tf.function  # type: ignore[untyped-decorator]
def train_step(x: Any, target: Any) -> Any:
    with tf.GradientTape() as tape:
        error = tf.reduce_mean((tf.cast(model(x), tf.float32) - target) ** 2)
        # One term among several, with the small weight that such a term often has.
        loss = 1e-6 * error
        if IS_SCALED:
            loss = optimizer.scale_loss(loss)
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    return error


inputs = tf.random.uniform((64, 16), -1, 1)
for step in range(3):
    print(f"step {step}: error {train_step(inputs, inputs):.2f}")
