from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

# A label, and for each tensor its name, its elements and whether those are the bits of bfloat16.
TensorSet: TypeAlias = tuple[str, Sequence[tuple[str, NDArray[Any], bool]]]
# The files of a model in memory, and what computes its foreign ops.
HeldModel: TypeAlias = tuple[Mapping[str, NDArray[Any]], Callable[..., Any] | None]

def judge(
    command: str,
    arguments: Sequence[tuple[str, bytes]],
    *,
    label: str,
    inputs: Sequence[TensorSet],
    recorded: Sequence[TensorSet],
    held: HeldModel | None,
    held_original: HeldModel | None,
    original_label: str,
    anonymize: bool,
    on_progress: Callable[[str, int, int], None],
    on_stage_end: Callable[[str], None] | None,
) -> tuple[str, str]: ...
def known_op(op: str, arguments: Sequence[str]) -> tuple[list[str], int] | None: ...
def byte_count(size: str) -> int: ...
def load_reports(paths: Sequence[bytes]) -> tuple[str, str]: ...
def page_of(json_text: str) -> str: ...

# The engine of `opdiff watch`. python/native/watch.cpp lists its classes.
watch: Any
