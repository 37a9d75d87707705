"""Lets the command take a Keras model's file, by exporting its graph for the engine."""

import os
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from opdiff.errors import InputError

# The engine reads a model from FOLDER/ABSOLUTE_PATH/variables.meta if that is there.
_EXPORTS = "OPDIFF_KERAS_EXPORTS"
_TAKE_MODELS = ("run", "fix", "reduce", "inspect", "diff")
_TELLING_BYTES = 1 << 22


def is_keras_file(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            start = file.read(4)
            if start == b"PK\3\4":
                return {"config.json", "metadata.json"} <= set(zipfile.ZipFile(file).namelist())
            if start != b"\x89HDF":
                return False
            head = file.read(_TELLING_BYTES)
            file.seek(max(path.stat().st_size - _TELLING_BYTES, 0))
            return b"model_config" in head or b"model_config" in file.read()
    except (OSError, zipfile.BadZipFile):
        return False


def keras_files_among(words: Sequence[str]) -> list[Path]:
    paths = [Path(word.removeprefix("--reference=")) for word in words[1:]]
    return list(filter(is_keras_file, paths)) if words and words[0] in _TAKE_MODELS else []


def run_with_exports(binary: str, words: Sequence[str], paths: Sequence[Path]) -> int:
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    with tempfile.TemporaryDirectory(prefix="opdiff-") as exports:
        try:
            if not (find_spec("tensorflow") and find_spec("keras")):
                raise InputError(f"{paths[0]} is a Keras model, and reading it needs TensorFlow")
            from opdiff.tensorflow.keras_file import export

            for path in paths:
                export(path, Path(exports, *path.resolve().parts[1:]))
        except InputError as error:
            print(f"error: {error}", file=sys.stderr)
            return 2
        status = subprocess.run([binary, *words], env=os.environ | {_EXPORTS: exports}).returncode
    return status if status >= 0 else 128 - status
