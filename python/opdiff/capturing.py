"""From a live model to one HDF5 file."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from opdiff.case import Request
from opdiff.jobs import live_model
from opdiff.lists import with_samples
from opdiff.options import STORED, Options, flags_of
from opdiff.paths import StrPath


@dataclass(frozen=True)
class Capture:
    """A file that `check`, `fix`, `reduce` and the command take as a model."""

    path: Path

    def __fspath__(self) -> str:
        return os.fspath(self.path)


def write_samples(
    samples: Sequence[Request], path: StrPath, options: Mapping[str, object]
) -> Capture:
    from opdiff.tensor_files import write_capture

    # For its error on a misspelt option.
    flags_of(options)
    if unstored := sorted(options.keys() - STORED):
        raise TypeError(f"a capture cannot hold {', '.join(unstored)}; give that to check")
    path = Path(path).absolute()
    # Beside its place, so that the rename which ends the work harms no older file on a failure.
    with tempfile.TemporaryDirectory(prefix=".opdiff-", dir=path.parent) as folder:
        model = live_model(samples, options, Path(folder))
        draft = Path(folder) / "capture.h5"
        write_capture(model, draft)
        draft.replace(path)
    return Capture(path)


def capture(
    model: Any,
    inputs: Any,
    path: StrPath,
    *,
    kwargs: Mapping[str, Any] | None = None,
    loss: Any = None,
    outputs: Any = None,
    **options: Unpack[Options],
) -> Capture:
    """Writes the model's graph, its variables as they are now, and the inputs.

    The arguments are those of `check`. The options are stored, as defaults for later runs.
    """
    request = Request(model, inputs, kwargs, loss, outputs, emulates=True)
    try:
        return with_samples(request, lambda samples: write_samples(samples, path, options))
    except Exception as refusal:
        # `fix` needs an export, but a tape serves where PyTorch's exporter refuses.
        if not type(refusal).__module__.startswith("torch"):
            raise
    request = replace(request, is_live=True)
    return with_samples(request, lambda samples: write_samples(samples, path, options))


def record(
    model: Any,
    inputs: Any,
    path: StrPath,
    *,
    tensors: str | Sequence[str] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    loss: Any = None,
    outputs: Any = None,
    **options: Unpack[Options],
) -> Capture:
    """A capture that also holds what your own runtime computes, on its own device.

    `tensors` are names or globs, and the outputs are always among them. The default is every
    tensor, and PyTorch always gives them all.
    """
    wanted = True if tensors is None else tensors
    request = Request(model, inputs, kwargs, loss, outputs, wanted, is_live=True, is_kept=True)
    return with_samples(request, lambda samples: write_samples(samples, path, options))
