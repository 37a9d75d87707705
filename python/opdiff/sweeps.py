"""Many samples, over any concurrent.futures executor."""

import io
import json
import tempfile
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from opdiff.capturing import write_samples
from opdiff.case import Request, Sample
from opdiff.engines import engine
from opdiff.errors import InputError
from opdiff.frontends import frontend_of
from opdiff.job import Job, StoredModel
from opdiff.jobs import name_of
from opdiff.names import output_flags
from opdiff.options import STORED, WRITTEN, Options, flags_of
from opdiff.paths import StrPath, is_file
from opdiff.report import Report
from opdiff.tensors import plain_inputs


@dataclass(frozen=True)
class Task:
    """All that a worker needs, which may be on another machine."""

    model: Path | bytes
    flags: list[str]
    samples: dict[str, bytes]


def run_task(task: Task) -> str:
    with tempfile.TemporaryDirectory(prefix="opdiff-") as name:
        model = task.model
        if isinstance(model, bytes):
            Path(name, "capture.h5").write_bytes(model)
            model = Path(name, "capture.h5")
        inputs = {label: dict(np.load(io.BytesIO(npz))) for label, npz in task.samples.items()}
        return engine().judge(Job("run", StoredModel(model, inputs), task.flags, is_task=True))[0]


def plan_tasks(
    request: Request,
    samples: Iterable[Any],
    options: Mapping[str, object],
    chunk: int,
    folder: Path,
    is_shared: bool,
) -> Iterator[Task]:
    from opdiff.tensor_files import npz_of

    # A worker may have another current folder.
    paths = {key: options[key] for key in options.keys() & {"reference", "checkpoint"}}
    options = {**options, **{key: Path(str(path)).absolute() for key, path in paths.items()}}
    is_live = not is_file(request.model)
    stored = {key: options[key] for key in options.keys() & STORED if is_live}
    flags = flags_of({key: options[key] for key in options if key not in stored})
    flags += [] if is_live else output_flags(request.outputs)
    read = frontend_of(request).sample if is_live else lambda x: Sample(plain_inputs(x))
    if read is None:
        raise TypeError(
            "a sweep sends a graph to its workers, for which it needs a torch.nn.Module"
        )
    captures: dict[Hashable, Path] = {}

    def prepared() -> Iterator[tuple[Path, str, bytes]]:
        for index, inputs in enumerate(samples):
            one = replace(request, inputs=inputs)
            sample = read(one)
            if is_live and sample.signature not in captures:
                path = folder / f"capture-{len(captures)}.h5"
                captures[sample.signature] = write_samples([one], path, stored).path
            model = captures[sample.signature] if is_live else Path(request.model).absolute()
            yield model, f"sample-{index}.npz", npz_of(sample.inputs)

    for model, run in groupby(prepared(), key=lambda item: item[0]):
        while batch := {name: content for _, name, content in islice(run, chunk)}:
            yield Task(model.read_bytes() if is_live and not is_shared else model, flags, batch)


def sweep(
    model: Any,
    samples: Iterable[Any],
    executor: Executor,
    *,
    chunk: int = 8,
    in_flight: int = 32,
    shared: StrPath | None = None,
    kwargs: Mapping[str, Any] | None = None,
    loss: Any = None,
    outputs: Any = None,
    **options: Unpack[Options],
) -> Report:
    """Checks each sample, and merges the reports. It is on the first sample that diverges.

    samples: each is what `check` takes as inputs. They are drawn only as tasks are handed out.
    executor: its workers need opdiff installed, but no framework.
    chunk, in_flight: the samples in one task, and the tasks that are out at once.
    shared: a folder that all workers see. Without one, each task carries a live model's capture.
        A model that is a path must always be there for them.
    """
    if chunk < 1 or in_flight < 1:
        raise ValueError("chunk and in_flight must be at least 1")
    if written := sorted(options.keys() & WRITTEN):
        raise TypeError(f"a worker would write {', '.join(written)}; use the report that you get")
    if "baseline" in options:
        raise TypeError("save a sweep's JSON, and give that to `opdiff report --baseline`")
    if options.pop("verbose", False):
        raise TypeError("a sweep's workers cannot be verbose; check one sample instead")
    if loss is not None and is_file(model):
        raise TypeError("a loss needs a live PyTorch or TensorFlow model, not a file")
    with ExitStack() as stack:
        name = stack.enter_context(tempfile.TemporaryDirectory(prefix="opdiff-", dir=shared))
        folder = Path(name).absolute()
        pending: deque[Future[str]] = deque()
        stack.callback(lambda: [future.cancel() for future in pending])
        parts: list[Path] = []

        def merged() -> Report:
            return Report.load(*parts)

        def collect() -> None:
            # In order, so that the report does not depend on which worker was quicker.
            parts.append(folder / f"part-{len(parts)}.json")
            # A worker knows a live model only as a temporary file.
            part = json.loads(pending.popleft().result()) | {"model": name_of(model)}
            parts[-1].write_text(json.dumps(part), "utf-8")
            if len(parts) > in_flight:
                parts[0].write_text(merged().json, "utf-8")
                del parts[1:]

        request = Request(model, None, kwargs, loss, outputs)
        for task in plan_tasks(request, samples, options, chunk, folder, shared is not None):
            pending.append(executor.submit(run_task, task))
            if len(pending) >= in_flight:
                collect()
        while pending:
            collect()
        if not parts:
            raise InputError("there are no samples")
        return merged()
