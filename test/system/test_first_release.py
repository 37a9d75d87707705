"""What the first release took still works, and what it wrote still opens."""

import json

import pytest

from first_release import commands, outcome_of, prepare, stored
from support import OPDIFF

OUTCOMES = json.loads(stored("outcomes.json"))
FILES = [line.split()[1] for line in OUTCOMES if line not in commands() and line.startswith("run")]


def keys_of(value, path=""):
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, path)}
    items = value.items() if isinstance(value, dict) else []
    return {path} | {key for name, item in items for key in keys_of(item, f"{path}.{name}")}


def answers_of(report):
    culprit = report.get("culprit") or {}
    lists = {key: report.get(key) for key in ("converted", "added", "removed", "changed")}
    outputs = [output["name"] for output in report.get("outputs", [])]
    return report.get("verdict"), culprit.get("op"), culprit.get("cause"), outputs, lists


def assert_answers_alike(line, folder):
    old, new = OUTCOMES[line], outcome_of(OPDIFF, line, folder)
    assert new["exit"] == old["exit"], line
    assert keys_of(old["report"]) - keys_of(new["report"]) == set(), line
    assert answers_of(new["report"] or {}) == answers_of(old["report"] or {}), line


def assert_holds(new, old, path=""):
    if isinstance(old, dict):
        for key in old:
            assert_holds(new[key], old[key], f"{path}.{key}")
    elif isinstance(old, list):
        for at, (a, b) in enumerate(zip(new, old, strict=True)):
            assert_holds(a, b, f"{path}[{at}]")
    else:
        assert new == old, path


def test_its_commands_give_the_same_exit_codes_keys_and_answers(tmp_path):
    prepare(tmp_path)
    for line in commands():
        assert_answers_alike(line, tmp_path)


@pytest.mark.parametrize("name", FILES)
def test_its_captures_and_traces_run_again_and_open_whole(name, tmp_path):
    (tmp_path / name).write_bytes(stored(name))
    assert_answers_alike(f"run {name}", tmp_path)
    if old := OUTCOMES.get(f"report {name}"):
        assert_holds(outcome_of(OPDIFF, f"report {name}", tmp_path), old)


def test_the_tensors_of_its_trace_are_those_of_a_run_today(tmp_path):
    (tmp_path / "old.h5").write_bytes(stored("overflow.h5"))
    outcome_of(OPDIFF, "run old.h5 --trace new.h5 --trace-tensors all", tmp_path)
    outcome = outcome_of(OPDIFF, "diff old.h5 new.h5 --tolerance 0.002", tmp_path)
    assert (outcome["exit"], outcome["report"]["changed"]) == (0, [])
    assert outcome["report"]["tensors"] >= 15


@pytest.mark.parametrize(
    "line",
    [x for x in commands() if "target" in (OUTCOMES[x]["report"] or {})],
    ids=lambda x: x[:40],
)
def test_its_reports_open_whole(line, tmp_path):
    old = OUTCOMES[line]["report"]
    (tmp_path / "old.json").write_text(json.dumps(old))
    assert_holds(outcome_of(OPDIFF, "report old.json", tmp_path)["report"], old)


def test_its_report_serves_as_a_baseline(tmp_path):
    prepare(tmp_path)
    line = commands()[0]
    (tmp_path / "old.json").write_text(json.dumps(OUTCOMES[line]["report"]))
    assert outcome_of(OPDIFF, f"{line} --baseline old.json", tmp_path)["exit"] == 0
