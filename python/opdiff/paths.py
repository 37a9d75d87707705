"""Files, as users name them."""

import os
from pathlib import Path

from opdiff.errors import InputError

StrPath = str | os.PathLike[str]


def is_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def refuse_full_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is there already, and is no empty folder")
