"""What a user can ask of a watch."""

from dataclasses import dataclass, replace

from opdiff.errors import InputError
from opdiff.paths import StrPath


@dataclass(frozen=True)
class Settings:
    stop: bool = True
    allow: tuple[str, ...] = ()
    from_step: int = 0
    once_a_step: bool = False
    breaks: bool = False
    json: StrPath | None = None
    html: StrPath | None = None
    junit: StrPath | None = None
    trace: StrPath | None = None
    check: bool = False
    check_every: int = 1
    check_steps: tuple[int, int | None] = (0, None)  # from, and up to but not including
    max_memory: str | None = None
    reproducer: StrPath | None = None
    sarif: StrPath | None = None
    baseline: StrPath | None = None
    source: bool = True

    def checks(self, step: int) -> bool:
        first, end = self.check_steps
        is_among = step >= first and (end is None or step < end)
        return self.check and is_among and (step - first) % self.check_every == 0


def _step_range(given: str | range | tuple[int, int | None]) -> tuple[int, int | None]:
    if isinstance(given, range):
        given = (given.start, given.stop)
    if isinstance(given, str):
        start, colon, stop = given.partition(":")
        if not (start + stop).isdecimal():
            raise InputError(f"expected steps as A:B, such as 100:110, but found {given!r}")
        given = (int(start or 0), int(stop) if stop else None if colon else int(start) + 1)
    first, end = given
    if first < 0 or (end is not None and end <= first):
        raise InputError(f"the steps {first}:{end} hold none: A:B runs from A up to, but not, B")
    return first, end


def choosing_steps(
    settings: Settings, every: int | None, steps: str | range | tuple[int, int | None] | None
) -> Settings:
    """To choose steps is to ask for the check."""
    if every is not None:
        if every < 1:
            raise InputError(f"expected to check every 1 or more steps, but found {every}")
        settings = replace(settings, check=True, check_every=every)
    if steps is not None:
        settings = replace(settings, check=True, check_steps=_step_range(steps))
    return settings
