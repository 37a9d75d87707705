"""Watches sound runs of `fit`, and says whether opdiff raised an alarm or changed a weight.

python bench/keras_alarms.py [--check] [--steps N] [--policy POLICY] [MODEL ...]
"""

import argparse
import contextlib
import time
import warnings
from typing import Any

import keras
import numpy as np

import opdiff
from keras_models import MODELS, compiled, samples

BATCH = 4


def trained(name: str, steps: int, watch: Any) -> list[Any]:
    keras.utils.set_random_seed(0)
    model = compiled(MODELS[name]())
    with contextlib.suppress(opdiff.Diverged), watch:
        model.fit(*samples(model, BATCH * steps), BATCH, verbose=0)
    weights: list[Any] = model.get_weights()
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--policy", action="append")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--check", action="store_true", help="also check the last step")
    parser.add_argument("--compare", action="store_true", help="also train unwatched")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.models:
        for policy in options.policy or ("float32", "mixed_float16"):
            keras.backend.clear_session()
            keras.mixed_precision.set_global_policy(policy)
            start = time.process_time()
            watch = opdiff.watch(check_steps=f"{options.steps - 1}:" if options.check else None)
            weights = trained(name, options.steps, watch)
            facts = watch.report.data
            line = (
                f"{name:17} {policy:14} {facts['verdict']:10} {facts['steps']} steps, "
                f"{facts['skipped_steps']} skipped, {facts['checked_ops']} ops checked, "
                f"{time.process_time() - start:.0f} s"
            )
            if options.compare:
                alone = trained(name, options.steps, contextlib.nullcontext())
                line += f", same weights: {all(map(np.array_equal, weights, alone))}"
            print(line if watch.report.agrees else f"{line}\n{watch.report.text}", flush=True)


if __name__ == "__main__":
    main()
