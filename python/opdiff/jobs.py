"""From a call's arguments to a job for the engine."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from opdiff.case import Case, Frontend, Request
from opdiff.errors import InputError
from opdiff.frontends import frontend_of, is_instance
from opdiff.job import Command, Job, LiveModel, StoredModel
from opdiff.names import output_flags
from opdiff.options import STORED, flags_of
from opdiff.paths import is_file
from opdiff.tensors import plain_inputs


def name_of(model: Any) -> str:
    path = model if is_file(model) else getattr(model, "_model_path", None)
    return str(path or getattr(model, "__name__", type(model).__name__))


def tape_samples(frontend: Frontend, samples: Sequence[Request], folder: Path) -> list[Case]:
    first = frontend.export(samples[0], folder)
    cases, files = [first], first.held or {}
    for index, request in enumerate(samples[1:], 1):
        case = frontend.export(request, folder)
        own = case.held or {}
        if own.keys() != files.keys() or not all(
            (own[x].shape == files[x].shape and (own[x] == files[x]).all()) for x in own
        ):
            raise other_graph(index)
        cases.append(replace(first, inputs=case.inputs, recorded=case.recorded))
    if samples[0].is_kept:
        files.update(exported_files(samples[0], folder))
        first.files[:] = files
    return cases


def exported_files(request: Request, folder: Path) -> dict[str, Any]:
    """None if it is no module, or one that cannot be exported."""
    import numpy as np

    if not is_instance(request.model, "torch.nn", "Module"):
        return {}
    request = replace(request, is_live=False, record=False)
    try:
        with warnings.catch_warnings(action="ignore"):
            case = frontend_of(request).export(request, folder)
    # The exporter has many kinds of error, and the tape needs none of its work.
    except Exception:
        return {}
    return {name: np.fromfile(folder / name, np.uint8) for name in case.files}


def other_graph(index: int) -> InputError:
    return InputError(
        f"sample {index} differs from the first in a shape, a type, a branch or an argument that "
        "is no tensor, so it needs a graph of its own; check such samples with opdiff.sweep"
    )


def export_samples(samples: Sequence[Request], folder: Path) -> list[Case]:
    frontend = frontend_of(samples[0])
    if frontend.sample is None:
        return tape_samples(frontend, samples, folder)
    cases = [frontend.export(samples[0], folder)]
    signature = frontend.sample(samples[0]).signature if samples[1:] else None
    for index, request in enumerate(samples[1:], 1):
        sample = frontend.sample(request)
        if sample.signature != signature:
            raise other_graph(index)
        # Tensors by position get their names only in an export.
        if request.record is False and sample.inputs.keys() == cases[0].inputs.keys():
            cases.append(replace(cases[0], inputs=sample.inputs))
        else:
            (folder / str(index)).mkdir()
            cases.append(frontend.export(request, folder / str(index)))
    return cases


def live_model(
    samples: Sequence[Request], options: Mapping[str, object], folder: Path
) -> LiveModel:
    """Takes those of the options that a capture can hold."""
    stored = flags_of({key: options[key] for key in options if key in STORED})
    cases = export_samples([replace(x, flags=stored) for x in samples], folder)
    if cases[0].precision and "precision" not in options:
        stored += ["--precision", cases[0].precision]
    return LiveModel(name_of(samples[0].model), cases, cases[0].flags + stored)


def stored_model(samples: Sequence[Request], flags: list[str]) -> StoredModel:
    """The engine reads a model's file where it lies, so that needs no framework."""
    if samples[0].loss is not None:
        raise TypeError("a loss needs a live PyTorch or TensorFlow model, not a file")
    flags += output_flags(samples[0].outputs)
    inputs = {}
    for index, request in enumerate(samples):
        if is_file(request.inputs):
            flags += ["--inputs", str(Path(request.inputs))]
        elif request.arguments() != ((), {}):
            inputs[f"sample {index}"] = plain_inputs(request)
    return StoredModel(Path(samples[0].model).absolute(), inputs)


def job_of(
    command: Command, samples: Sequence[Request], options: Mapping[str, object], folder: Path
) -> Job:
    """A live model's files go into the folder."""
    verbose = bool(options.get("verbose"))
    options = {key: options[key] for key in options if key != "verbose"}
    flags = flags_of(options)
    if is_file(samples[0].model) and samples[0].record is False:
        return Job(command, stored_model(samples, flags), flags, verbose=verbose)
    # As flags the others would replace a capture's own masks and seeds, not add to them.
    flags = flags_of({key: options[key] for key in options if key not in STORED})
    return Job(command, live_model(samples, options, folder), flags, verbose=verbose)
