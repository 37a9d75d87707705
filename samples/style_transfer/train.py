"""Neural style transfer under mixed precision. The one variable that is trained is the image.

With the argument `sound`, the Gram matrices are computed in FP32.
"""

import sys
from typing import Any

import keras
import tensorflow as tf

SIDE = 32
GRAM_TYPE = "float32" if "sound" in sys.argv[1:] else "float16"

keras.utils.set_random_seed(0)
keras.mixed_precision.set_global_policy("mixed_float16")

# Two layers like VGG's first ones, which take pixels from 0 to 255 less their mean.
pixels = keras.Input((SIDE, SIDE, 3))
first = keras.layers.Conv2D(8, 3, padding="same", activation="relu")(pixels - 118.0)
second = keras.layers.Conv2D(16, 3, padding="same", activation="relu")(first)
features = keras.Model(pixels, [first, second], trainable=False)


def gram(layer: Any) -> Any:
    layer = tf.cast(layer, GRAM_TYPE)
    products = tf.einsum("bijc,bijd->bcd", layer, layer)
    return tf.cast(products, tf.float32) / SIDE**2


content, style = tf.unstack(tf.random.uniform((2, 1, SIDE, SIDE, 3), 0, 255))
content_target = tf.cast(features(content)[1], tf.float32)
style_target = gram(features(118 + style / 32)[0])
optimizer = keras.optimizers.Adam(2.0)


@tf.function  # type: ignore[untyped-decorator]
def train_step(image: Any) -> Any:
    with tf.GradientTape() as tape:
        early, late = features(image)
        content_loss = tf.reduce_mean((tf.cast(late, tf.float32) - content_target) ** 2)
        style_loss = tf.reduce_mean((gram(early) - style_target) ** 2)
        loss = content_loss + 0.01 * style_loss
    optimizer.apply_gradients([(tape.gradient(loss, image), image)])
    image.assign(tf.clip_by_value(image, 0, 255))
    return loss


canvas = tf.Variable(content, name="image")
for step in range(3):
    print(f"step {step}: loss {train_step(canvas):.0f}")
