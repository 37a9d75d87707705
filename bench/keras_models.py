"""The Keras models of the benchmarks, with random weights and random batches."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

CLASSES = 10
WORDS, LENGTH = 1000, 32


def application(name: str, side: int) -> Any:
    shape = (side, side, 3)
    return getattr(keras.applications, name)(
        weights=None, input_shape=shape, classes=CLASSES, classifier_activation=None
    )


def text_model(middle: Callable[[Any], Any]) -> Any:
    tokens = keras.Input((LENGTH,), dtype="int32")
    x = middle(keras.layers.Embedding(WORDS, 64, mask_zero=True)(tokens))
    return keras.Model(tokens, keras.layers.Dense(CLASSES, dtype="float32")(x))


def transformer(x: Any) -> Any:
    layers = keras.layers
    for _ in range(2):
        attended = layers.MultiHeadAttention(4, 16, dropout=0.1)(x, x, use_causal_mask=True)
        x = layers.LayerNormalization()(x + attended)
        widened = layers.Dense(256, "gelu")(x)
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(layers.Dense(64)(widened)))
    return layers.GlobalAveragePooling1D()(x)


APPLICATIONS = ("MobileNet", "MobileNetV2", "MobileNetV3Small", "EfficientNetB0", "ResNet50")
MODELS: dict[str, Callable[[], Any]] = {
    **{name: functools.partial(application, name, 32) for name in APPLICATIONS},
    "transformer": lambda: text_model(transformer),
    "LSTM": lambda: text_model(keras.layers.LSTM(64, dropout=0.1, recurrent_dropout=0.1)),
}


def compiled(model: Any, **options: Any) -> Any:
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, metrics=["accuracy"], **options)
    return model


def samples(model: Any, count: int) -> tuple[Any, Any]:
    random = np.random.default_rng(0)
    shape = (count, *model.input_shape[1:])
    if model.inputs[0].dtype == "int32":
        lengths = random.integers(LENGTH // 2, LENGTH + 1, (count, 1))
        x = (random.integers(1, WORDS, shape) * (np.arange(LENGTH) < lengths)).astype("i")
        return x, random.integers(CLASSES, size=count)
    return random.uniform(0, 255, shape).astype("f"), random.integers(CLASSES, size=count)
