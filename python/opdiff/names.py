"""Names of tensors, as users give them."""

import difflib
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from opdiff.errors import InputError


def listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])


def output_flags(names: str | Sequence[str] | None) -> list[str]:
    return [word for name in listed(names) for word in ("--outputs", name)]


def chosen(wanted: bool | str | Sequence[str], names: Collection[str]) -> list[str]:
    """Those that match a name or a glob, in their own order. `x` and `x:0` are one name."""
    if isinstance(wanted, bool):
        return list(names)
    found: set[str] = set()
    for pattern in listed(wanted):
        matching = {
            name
            for name in names
            for form in (name, name.removesuffix(":0"))
            if form == pattern or fnmatchcase(form, pattern)
        }
        if not matching:
            near = difflib.get_close_matches(pattern, names)
            hint = f"; the nearest are {', '.join(near)}" if near else ""
            raise InputError(f"no tensor that can be recorded is called {pattern!r}{hint}")
        found |= matching
    return [name for name in names if name in found]
