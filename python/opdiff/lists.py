"""Tells a list of samples from a list that is one argument."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from opdiff.case import Request
from opdiff.paths import is_file

Result = TypeVar("Result")


def could_be_sample(item: object) -> bool:
    return isinstance(item, Mapping | tuple) or is_file(item) or hasattr(item, "shape")


def with_samples(request: Request, work: Callable[[Sequence[Request]], Result]) -> Result:
    """A list is one argument if the model takes it as one. Otherwise each item is a sample."""
    items = request.inputs
    if not (isinstance(items, list) and items and all(map(could_be_sample, items))):
        return work([request])
    try:
        return work([request])
    # A model that is given the wrong kind of argument may raise anything.
    except Exception as refusal:
        reason = next(iter(str(refusal).splitlines()), type(refusal).__name__)
    try:
        return work([replace(request, inputs=item) for item in items])
    except Exception as error:
        error.add_note(f"The list was read as samples, since as one argument it gave: {reason}")
        raise
