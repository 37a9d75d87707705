"""What a user can ask of a watch."""

from dataclasses import dataclass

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
