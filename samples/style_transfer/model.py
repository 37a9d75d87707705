#!/usr/bin/env python3
"""Writes a training step of neural style transfer, whose one variable is the image."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
SIDE = 32


def features(image: Any) -> list[Any]:
    """Two layers like VGG's first ones, which take pixels from 0 to 255 less their mean."""
    rng = np.random.default_rng(0)
    layers = [image - 118.0]
    for name, inputs, outputs in [("conv1", 3, 8), ("conv2", 8, 16)]:
        weights = rng.normal(0, np.sqrt(2 / (9 * inputs)), (3, 3, inputs, outputs)).astype("f")
        layers.append(tf.nn.relu(tf.nn.conv2d(layers[-1], weights, 1, "SAME", name=name)))
    return layers[1:]


def gram(layer: Any) -> Any:
    pixels = tf.reshape(layer, [SIDE * SIDE, -1])
    return tf.matmul(pixels, pixels, transpose_a=True, name="gram") / (SIDE * SIDE)


def main() -> None:
    os.chdir(Path(__file__).parent)
    rng = np.random.default_rng(1)
    noise, content, style = rng.uniform(0, 255, (3, 1, SIDE, SIDE, 3)).astype("f")
    with tf.Graph().as_default(), v1.Session() as session:
        content_target = session.run(features(content)[1])
        style_target = session.run(gram(features(style / 2)[0]))
    with tf.Graph().as_default(), v1.Session() as session:
        image = v1.get_variable("image", noise.shape, use_resource=False)
        first, second = features(image)
        content_loss = tf.reduce_mean((second - content_target) ** 2, name="content_loss")
        with tf.name_scope("style"):
            distance = (gram(first) - style_target) ** 2
        style_loss = tf.reduce_mean(distance, name="style_loss")
        total = tf.add(content_loss, 0.01 * style_loss, name="total_loss")
        v1.train.GradientDescentOptimizer(1.0).minimize(total)
        session.run(image.assign(noise))
        v1.train.Saver().save(session, "model.ckpt", write_state=False, strip_default_attrs=True)


if __name__ == "__main__":
    main()
