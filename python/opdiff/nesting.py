"""Finds and replaces the tensors inside a model's arguments and results."""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

Test = Callable[[Any], bool]


def is_cache(value: object) -> bool:
    """Hugging Face's caches and their layers are plain objects, which no exporter looks into."""
    kinds = type(value).__mro__
    return any(kind.__module__ == "transformers.cache_utils" for kind in kinds)


def map_leaves(value: Any, change: Callable[[str, Any], Any], path: str = "") -> Any:
    """A copy with `change(path, leaf)` for each leaf. The path is as in `cache.layers.0.keys`."""

    def inner(key: object, item: Any) -> Any:
        return map_leaves(item, change, f"{path}.{key}" if path else str(key))

    if isinstance(value, Mapping):
        items = {key: inner(key, item) for key, item in value.items()}
        return type(value)(**items) if dataclasses.is_dataclass(value) else items
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*map(inner, value._fields, value))
    if isinstance(value, list | tuple):
        return type(value)([inner(index, item) for index, item in enumerate(value)])
    is_record = dataclasses.is_dataclass(value) and not isinstance(value, type)
    if is_record or is_cache(value):
        result = copy.copy(value)
        keys = [field.name for field in dataclasses.fields(value)] if is_record else vars(value)
        for key in keys:
            object.__setattr__(result, key, inner(key, getattr(value, key)))
        return result
    return change(path, value)


def leaves(value: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}

    def note(path: str, leaf: Any) -> Any:
        found[path] = leaf
        return leaf

    map_leaves(value, note)
    return found


def named_results(result: Any, is_tensor: Test) -> dict[str, Any]:
    return {
        path if path[:1].isalpha() else f"output.{path}".rstrip("."): leaf
        for path, leaf in leaves(result).items()
        if is_tensor(leaf)
    }


class Call:
    """A call whose tensors go by the names of the function's parameters."""

    def __init__(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], is_tensor: Test
    ) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:
            parameters = []
        names = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD][: len(args)]
        names += [f"input_{index}" for index in range(len(names), len(args))]
        self.positional = names
        self.arguments = {**dict(zip(names, args, strict=True)), **kwargs}
        if len(self.arguments) < len(args) + len(kwargs):
            raise TypeError("an argument is given both by position and by name")
        everything = leaves(self.arguments)
        self.tensors = {path: leaf for path, leaf in everything.items() if is_tensor(leaf)}
        self.signature = tuple(
            (path, (tuple(leaf.shape), str(leaf.dtype)) if path in self.tensors else repr(leaf))
            for path, leaf in everything.items()
        )

    def apply(self, function: Any, tensors: Mapping[str, Any]) -> Any:
        """On copies of the containers, so a model that grows its cache leaves the user's alone."""
        named = map_leaves(self.arguments, tensors.get)
        return function(*[named.pop(name) for name in self.positional], **named)
