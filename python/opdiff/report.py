"""The JSON report as typed objects."""

import html
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from opdiff.engines import engine
from opdiff.paths import StrPath

Json = Mapping[str, Any]
Verdict = Literal["agree", "diverged", "incomplete"]


@dataclass(frozen=True)
class Source:
    """Each part is None where the exporter did not keep it."""

    module: str | None = None
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Culprit:
    op: str
    type: str
    cause: str
    summary: str
    iterations: tuple[int, ...]
    source: Source
    # Only in the report of a watch.
    phase: Literal["forward", "backward", "optimizer"] | None = field(default=None, kw_only=True)
    step: int | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Finding(Culprit):
    effect: Literal["harmless", "unknown", "harmful"]


@dataclass(frozen=True)
class Output:
    name: str
    shape: tuple[int, ...]
    drift: float | None
    tolerance: float
    # Only of logits.
    top1: float | None = None
    kl: float | None = None


@dataclass(frozen=True)
class Headroom:
    """By what factor values could grow before an overflow does harm, and where it would."""

    factor: float
    op: str
    type: str
    magnitude: float
    source: Source


@dataclass(frozen=True)
class Sensitivity:
    """The drift is the outputs' when only this op is quantised."""

    op: str
    drift: float
    cause: str
    summary: str
    source: Source


@dataclass(frozen=True)
class LossScale:
    """The powers of two between which the gradients agree."""

    min: float
    max: float


def place_of(entry: Json) -> tuple[str, str, str, str, tuple[int, ...], Source]:
    source = entry.get("source") or {}
    return (
        entry["op"],
        entry["type"],
        entry["cause"],
        entry["summary"],
        tuple(entry["iterations"]),
        Source(*(source.get(key) or None for key in ("module", "file", "line"))),
    )


def time_of(entry: Json) -> dict[str, Any]:
    return {key: entry.get(key) for key in ("phase", "step")}


class Report:
    """It prints as the text report, and shows as the HTML page in a notebook."""

    def __init__(self, json_text: str, text: str) -> None:
        self.json = json_text
        self.text = text

    @classmethod
    def load(cls, path: StrPath, *others: StrPath) -> "Report":
        """From JSON or a trace. Several merge, as samples or ranks of one run."""
        paths = [Path(each).absolute() for each in (path, *others)]
        return cls(*engine().load_reports(paths))

    @cached_property
    def data(self) -> Json:
        """Every key of the JSON."""
        parsed: Json = json.loads(self.json)
        return parsed

    @property
    def verdict(self) -> Verdict:
        verdict: Verdict = self.data["verdict"]
        return verdict

    @property
    def agrees(self) -> bool:
        """An incomplete run does not."""
        return self.verdict == "agree"

    @property
    def passes(self) -> bool:
        """With a baseline, whether nothing is new or worse; with none, whether it agrees."""
        return bool(self.data.get("baseline", {}).get("outcome", self.verdict) == "agree")

    @property
    def headroom(self) -> Headroom | None:
        x = self.data.get("headroom")
        if x is None:
            return None
        source = Source(**x.get("source", {}))
        return Headroom(float(x["factor"]), x["op"], x["type"], float(x["magnitude"]), source)

    @property
    def culprit(self) -> Culprit | None:
        entry = self.data["culprit"]
        return Culprit(*place_of(entry), **time_of(entry)) if entry else None

    @property
    def findings(self) -> list[Finding]:
        return [
            Finding(*place_of(entry), entry["effect"], **time_of(entry))
            for entry in self.data["findings"]
        ]

    @property
    def outputs(self) -> list[Output]:
        return [
            Output(
                entry["name"],
                tuple(entry["shape"]),
                None if entry["drift"] is None else float(entry["drift"]),
                float(entry["tolerance"]),
                *(float(entry[key]) if key in entry else None for key in ("top1", "kl")),
            )
            for entry in self.data["outputs"]
        ]

    @property
    def loss_scale(self) -> LossScale | None:
        """None if there are no gradients, or no scale works."""
        window = self.data["loss_scale"]
        return LossScale(window["min"], window["max"]) if window and window["min"] else None

    @property
    def sensitivity(self) -> list[Sensitivity]:
        """The quantised ops, the costliest first."""
        return [
            Sensitivity(
                x["op"], float(x["drift"]), x["cause"], x["summary"], Source(**x.get("source", {}))
            )
            for x in self.data.get("sensitivity", [])
        ]

    @property
    def sample(self) -> int:
        """The index of the sample that the report is on."""
        return int(self.data["sample"])

    @property
    def keep_fp32(self) -> list[str]:
        """The ops that `fix` kept."""
        return list(self.data.get("keep_fp32", []))

    @property
    def command(self) -> list[str]:
        """The arguments that fail again inside the folder of `reduce`."""
        return list(self.data.get("command", []))

    @property
    def html(self) -> str:
        return engine().page_of(self.json)

    def __bool__(self) -> bool:
        # Otherwise `assert opdiff.check(...)` could never fail.
        return self.passes

    def __repr__(self) -> str:
        return self.text.rstrip()

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and script apart from the notebook's.
        return (
            f'<iframe sandbox="allow-scripts" srcdoc="{html.escape(self.html)}" '
            'style="width:100%;height:720px;border:0"></iframe>'
        )
