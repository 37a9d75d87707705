#!/usr/bin/env python3
"""Holds opdiff's reference to TensorFlow's logits on four Keras applications.

    keras_applications.py FOLDER [--opdiff build/opdiff]

Needs `pip install tensorflow-cpu`. The weights are random, and each model goes to FOLDER as a
SavedModel. Exits with 1 if any differs by more than 1e-4.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np

MODELS = {"InceptionV3": 299, "ResNet50": 224, "EfficientNetB0": 224, "VGG19": 224}
MOST = 1e-4


def calibrated(name: str, images: Any) -> Any:
    """With their initial statistics, batch norms let the activations die out."""
    model = getattr(keras.applications, name)(weights=None, classifier_activation=None)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(images, training=True)
    return model


def distance(a: Any, b: Any) -> float:
    return float(np.linalg.norm(a - b) / np.linalg.norm(b))


def compare(name: str, folder: Path, opdiff: Path) -> bool:
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    side = MODELS[name]
    # Images of different brightness, or the pooled features would hardly vary between them.
    images = (rng.uniform(0, 255, (8, side, side, 3)) * rng.uniform(0.2, 1, (8, 1, 1, 3))).astype(
        "f"
    )
    model = calibrated(name, images)
    logits = np.asarray(model(images[:2], training=False))
    model.export(folder / name, verbose=False)
    np.save(folder / name / "images.npy", images[:2])
    flags = [
        "--inputs",
        f"{folder}/{name}/images.npy",
        "--save-outputs",
        f"{folder}/{name}/out.npz",
    ]
    done = subprocess.run([opdiff, "run", folder / name, *flags], check=False, capture_output=True)
    if done.returncode != 0:
        print(f"{name}: {(done.stdout + done.stderr).decode()}")
        return False
    (ours,) = np.load(folder / name / "out.npz").values()
    print(
        f"{name:15} {distance(ours, logits):.1e} from TensorFlow's logits; "
        f"those of the two images are {distance(logits[0], logits[1]):.2f} apart"
    )
    return distance(ours, logits) <= MOST


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--opdiff", type=Path, default=Path("build/opdiff"))
    options = parser.parse_args()
    passed = [compare(name, options.folder, options.opdiff) for name in MODELS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
