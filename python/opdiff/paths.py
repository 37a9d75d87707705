"""Files, as users name them."""

import os

StrPath = str | os.PathLike[str]


def is_file(value: object) -> bool:
    return isinstance(value, str | os.PathLike)
