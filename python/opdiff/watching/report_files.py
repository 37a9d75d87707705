"""The files that a watch writes."""

import dataclasses
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from opdiff import _native
from opdiff.errors import InputError
from opdiff.paths import StrPath, refuse_full_folder
from opdiff.watching.settings import Settings

FORMATS = ("json", "html", "junit", "sarif")


def with_paths(settings: Settings, change: Callable[[Path], Path]) -> Settings:
    """Standard output, which is `-`, stays as it is."""
    given = {name: getattr(settings, name) for name in (*FORMATS, "trace")}
    changed: dict[str, Any] = {
        name: change(Path(path)) for name, path in given.items() if path not in (None, "-")
    }
    return dataclasses.replace(settings, **changed)


def checked(settings: Settings, program: str) -> Settings:
    """Refuses a bad path before a long run, and fixes the others in case the program moves."""
    taken = {Path(program).resolve(): "the program"}
    if settings.baseline is not None:
        taken[Path(settings.baseline).resolve()] = "the baseline"

    def check(path: Path) -> Path:
        place = path.resolve()
        if place.is_dir():
            raise InputError(f"cannot write {path}: it is a folder")
        if not place.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        if not os.access(place if place.exists() else place.parent, os.W_OK):
            raise InputError(f"cannot write {path}: permission denied")
        if place in taken or place.suffix == ".py":
            raise InputError(f"a report in {path} would overwrite {taken.get(place, 'a script')}")
        taken[place] = "another report"
        return path.absolute()

    if settings.trace == "-" or sum(getattr(settings, name) == "-" for name in FORMATS) > 1:
        raise InputError("only one report, and no trace, can go to standard output")
    if settings.max_memory is not None:
        _native.byte_count(settings.max_memory)
    if settings.reproducer is not None:
        if not settings.check:
            raise InputError("only a check finds a faulty kernel, so a reproducer needs --check")
        refuse_full_folder(Path(settings.reproducer))
        settings = dataclasses.replace(settings, reproducer=Path(settings.reproducer).absolute())
    return with_paths(settings, check)


def read_baseline(path: StrPath) -> Any:
    from opdiff.watching.engine import engine

    try:
        text = Path(path).read_text("utf-8-sig", "replace")
    except OSError as error:
        raise InputError(f"cannot read the baseline {path}: {error.strerror}") from None
    return engine.WatchReport.from_json(text, f"the baseline {printable(path)}")


def printable(text: object) -> str:
    return str(text).encode(errors="replace").decode()


def write_whole(path: StrPath, content: bytes) -> None:
    """An error or Ctrl-C leaves an older file of that name intact."""
    from opdiff.watching.engine import engine

    engine.write_file(os.fsencode(path), content)


def write(settings: Settings, facts: Any) -> None:
    for name in FORMATS:
        path = getattr(settings, name)
        if path == "-":
            print(getattr(facts, name)(), end="", file=sys.__stdout__, flush=True)
        elif path is not None:
            write_whole(path, getattr(facts, name)().encode())
