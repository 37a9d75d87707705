"""Fits a capsule layer, whose first batch is sound and whose second makes every weight NaN.

The second batch has a blank image, so its capsules have length 0, where a root has no slope. With
the argument `sound`, an epsilon goes under the root.
"""

import sys
from typing import Any

import keras
import numpy as np
import tensorflow as tf

EPSILON = 1e-7 if "sound" in sys.argv[1:] else 0.0


def squash(x: Any) -> Any:
    square = tf.reduce_sum(tf.square(x), -1, keepdims=True)
    return x * tf.sqrt(square + 1e-7) / (1 + square)


def length(x: Any) -> Any:
    return tf.sqrt(tf.reduce_sum(tf.square(x), -1) + EPSILON)


class Capsules(keras.layers.Layer):
    """Routing by agreement, to 4 capsules of 6 values."""

    def build(self, shape: Any) -> None:
        self.transforms = self.add_weight((shape[1], 4, 6, shape[2]), name="transforms")

    def call(self, capsules: Any) -> Any:
        votes = tf.matmul(self.transforms, capsules[:, :, None, :, None])[..., 0]
        logits = tf.zeros_like(votes[..., :1])
        for _ in range(3):
            result = squash(tf.reduce_sum(tf.nn.softmax(logits, 2) * votes, 1, keepdims=True))
            logits += tf.reduce_sum(votes * result, -1, keepdims=True)
        return length(result[:, 0])


keras.utils.set_random_seed(0)
layers = [keras.layers.Reshape((16, 4)), Capsules()]
model = keras.Sequential([keras.Input((8, 8)), *layers])
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
images = np.random.default_rng(0).random((24, 8, 8), np.float32)
images[13] = 0
history = model.fit(images, np.arange(24) % 4, batch_size=8, shuffle=False, verbose=0)
print(f"loss {history.history['loss'][0]:.1f}")
