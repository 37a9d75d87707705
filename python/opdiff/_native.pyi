from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

# A label, and for each tensor its name, its elements and whether those are the bits of bfloat16.
TensorSet: TypeAlias = tuple[str, Sequence[tuple[str, NDArray[Any], bool]]]

def judge(
    command: str,
    arguments: Sequence[tuple[str, bytes]],
    *,
    label: str,
    inputs: Sequence[TensorSet],
    recorded: Sequence[TensorSet],
    anonymize: bool,
    on_progress: Callable[[str, int, int], None],
    on_stage_end: Callable[[str], None] | None,
) -> tuple[str, str]: ...
def load_reports(paths: Sequence[bytes]) -> tuple[str, str]: ...
def page_of(json_text: str) -> str: ...

# The engine of `opdiff watch`. python/native/watch.cpp lists its classes.
watch: Any
