"""The engine, inside this process."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opdiff import _native
from opdiff.job import Answer, Job, LiveModel, StoredModel
from opdiff.progress import Progress
from opdiff.tensors import positional_names

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from opdiff.case import Tensors

# With any of these a capture's recording is set aside, and so is a live model's.
OTHER_TARGETS = frozenset({"--target", "--gpu-model", "--device", "--recorded"})


def lent(name: str, array: NDArray[Any]) -> tuple[str, NDArray[Any], bool]:
    # NumPy's DLPack has no bfloat16.
    is_bfloat16 = array.dtype.name == "bfloat16"
    return name, array.view("u2") if is_bfloat16 else array, is_bfloat16


def sets_of(samples: Mapping[str, Tensors]) -> list[_native.TensorSet]:
    sets: list[_native.TensorSet] = []
    for label, tensors in samples.items():
        by_position = list(tensors) == positional_names(len(tensors))
        sets.append((label, [lent("" if by_position else x, tensors[x]) for x in tensors]))
    return sets


def held_files(model: StoredModel | LiveModel | None) -> _native.HeldModel | None:
    case = model.cases[0] if isinstance(model, LiveModel) else None
    return (case.held, case.foreign) if case and case.held else None


def judge(job: Job) -> Answer:
    subject = job.subject
    if isinstance(subject, LiveModel):
        first = subject.cases[0]
        # A tape has a recording only where that is what must be judged.
        own = [
            word
            for flag, value in zip(job.flags[::2], job.flags[1::2], strict=True)
            if not (
                first.held and first.recorded is not None and flag in OTHER_TARGETS | {"--repeat"}
            )
            for word in (flag, value)
        ]
        flags = ["", str(first.folder / first.files[0]), *subject.flags, *own]
        if first.checkpoint:
            flags += ["--checkpoint", str(first.folder / first.checkpoint)]
        label = subject.name
        cases = {f"sample {index}": case for index, case in enumerate(subject.cases)}
        inputs: Mapping[str, Tensors] = {x: case.inputs for x, case in cases.items() if case.inputs}
        recorded: Mapping[str, Tensors] = {
            x: case.recorded
            for x, case in cases.items()
            if case.recorded is not None and OTHER_TARGETS.isdisjoint(own[::2])
        }
    else:
        flags = ["", str(subject.path), *job.flags]
        label, inputs, recorded = "", subject.inputs, subject.recorded
    original = job.original
    if isinstance(original, LiveModel):
        flags += ["--reference", str(original.cases[0].folder / original.cases[0].files[0])]
    elif original is not None:
        flags += ["--reference", str(original.path)]
    with Progress(is_wanted=not job.is_task) as progress:
        return _native.judge(
            job.command,
            list(zip(flags[::2], map(os.fsencode, flags[1::2]), strict=True)),
            label=label,
            inputs=sets_of(inputs),
            recorded=sets_of(recorded),
            held=held_files(subject),
            held_original=held_files(original),
            original_label=original.name if isinstance(original, LiveModel) else "",
            anonymize=job.anonymize,
            on_progress=progress.show,
            on_stage_end=progress.print_line if job.verbose else None,
        )


def load_reports(paths: Sequence[Path]) -> Answer:
    return _native.load_reports([os.fsencode(path) for path in paths])


def page_of(json_text: str) -> str:
    return _native.page_of(json_text)
