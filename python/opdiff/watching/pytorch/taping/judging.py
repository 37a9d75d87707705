"""Hands a tape to the engine."""

from collections.abc import Sequence

from opdiff import library
from opdiff.case import Case
from opdiff.job import Job, LiveModel
from opdiff.report import Report
from opdiff.watching.pytorch.taping.document import case_of
from opdiff.watching.pytorch.taping.entries import Entry, Tape


def judge_case(case: Case, name: str, flags: Sequence[str] = ()) -> Report:
    """Without showing progress."""
    return Report(
        *library.judge(Job("run", LiveModel(name, [case], case.flags), flags, is_task=True))
    )


def judge(tape: Tape, name: str, flags: Sequence[str] = ()) -> Report:
    """On the kernels that really ran."""
    return judge_case(case_of(tape, is_recorded=True), name, flags)


def culprit_entry(tape: Tape, report: Report) -> Entry | None:
    culprit = report.culprit
    return next((x for x in tape.entries if culprit and x.name == culprit.op), None)
