"""What watching costs a TensorFlow training step, beside `tf.debugging.enable_check_numerics`.

    python bench/keras_cost.py [--rounds N] [--style STYLE] [MODEL ...]

Each variant has its own copy of the model. They follow each other in one process, the plain one
first and last, and each is given by the median of its CPU time. The first step, which traces the
function and gets a close look, is timed apart.
"""

import argparse
import contextlib
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

import opdiff
from keras_models import MODELS, application, compiled, samples

BATCH = 32
Step = Callable[[], Any]


@contextlib.contextmanager
def checking_numerics() -> Iterator[None]:
    tf.debugging.enable_check_numerics()
    try:
        yield
    finally:
        tf.debugging.disable_check_numerics()


def keras_step(name: str, style: str) -> Step:
    keras.utils.set_random_seed(0)
    model = MODELS[name]() if name in ("transformer", "LSTM") else application(name, 64)
    compiled(model, run_eagerly=style == "eager", jit_compile=style == "compiled")
    batch = tuple(map(tf.constant, samples(model, BATCH)))
    model.optimizer.build(model.trainable_variables)
    model.make_train_function()
    # What `fit` calls for each batch.
    return lambda: model.train_function(iter([batch]))


def session_step() -> Step:
    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph:
        y = x = v1.placeholder(tf.float32, (BATCH, 32, 32, 16))
        for _ in range(6):
            y = tf.nn.relu(
                tf.nn.conv2d(y, v1.Variable(tf.random.normal((3, 3, 16, 16), 0, 0.1)), 1, "SAME")
            )
        loss = tf.reduce_mean(tf.square(y - x))
        fetches = v1.train.AdamOptimizer().minimize(loss), loss
        session = v1.Session(graph=graph)
        session.run(v1.global_variables_initializer())
    feeds = {x: tf.random.normal(x.shape).numpy()}
    return lambda: session.run(fetches, feeds)


def seconds_of(step: Step) -> float:
    start = time.process_time()
    step()
    return time.process_time() - start


def compare(name: str, style: str, rounds: int) -> None:
    variants: dict[str, Callable[[], Any]] = {
        "plain": contextlib.nullcontext,
        "opdiff.watch()": opdiff.watch,
        "enable_check_numerics": checking_numerics,
        "plain again": contextlib.nullcontext,
    }
    medians: dict[str, float] = {}
    for variant, context in variants.items():
        with context() as watch:
            step = session_step() if style == "session" else keras_step(name, style)
            first = seconds_of(step)
            step()
            times = [seconds_of(step) for _ in range(rounds)]
        if watch is not None and not watch.report.agrees:
            raise SystemExit(watch.report.text)
        medians[variant] = median = statistics.median(times)
        print(
            f"{name:12} {style:9} {variant:22} {1000 * median:7.1f} ms ({1000 * min(times):.1f} to "
            f"{1000 * max(times):.1f})  {median / medians['plain']:.2f}x  first step {first:.1f} s",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["MobileNetV2", "transformer", "LSTM"])
    parser.add_argument(
        "--style", choices=["function", "compiled", "eager", "session"], default="function"
    )
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    for name in ["convolutions"] if options.style == "session" else options.models:
        compare(name, options.style, options.rounds)


if __name__ == "__main__":
    main()
