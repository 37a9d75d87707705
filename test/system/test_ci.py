"""JSON and its schema, JUnit, Markdown, and `opdiff report`."""

import json
import re
import shlex
from xml.etree import ElementTree

import h5py
import jsonschema
import numpy as np
import pytest
from markdown_it import MarkdownIt

from support import (
    DEMO,
    DUMPS,
    EMULATED,
    HOSTILE,
    HOSTILE_AS_SHOWN,
    ROOT,
    RUNS,
    SQUARED,
    STANDIN,
    opdiff,
    overflow_case,
    report_of,
)

SCHEMA = (ROOT / "docs/report.schema.json").read_text()
FORMATS = ("json", "html", "junit", "markdown", "sarif")
each_run = pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)


def validate(report):
    """Unlike the schema, this allows no key that it does not list."""

    def closed(part):
        return part | {"additionalProperties": False} if "required" in part else part

    jsonschema.validate(report, json.loads(SCHEMA, object_hook=closed))


def into(folder):
    folder.mkdir()
    return [word for name in FORMATS for word in (f"--{name}", folder / name)]


def contents(folder):
    return {name: (folder / name).read_text() for name in FORMATS}


@each_run
def test_a_run_fits_the_schema(run):
    validate(report_of("run", *run))


def test_the_other_commands_and_a_gpu_fit_the_schema():
    layout, results = ROOT / "samples/layout", DUMPS / "polygraphy-results.json"
    validate(report_of("inspect", ROOT / "samples/amp_crash/graphdef_preop_1.pb.txt"))
    validate(report_of("inspect", DEMO[0], "--policy", "torch-amp"))
    validate(report_of("diff", layout / "nhwc.pb", layout / "nchw.pb"))
    validate(report_of("diff", f"trt={results}", f"onnxrt={results}"))
    validate(report_of("doctor"))
    on_gpu = report_of("run", *DEMO, "--target", "cuda", "--repeat", "2", environment=STANDIN)
    assert on_gpu["target"]["gpu"]
    validate(on_gpu)


@pytest.mark.parametrize("command", ["fix", "reduce"])
def test_a_cure_fits_the_schema_and_renders_again(command, tmp_path):
    case = overflow_case(tmp_path)
    first = opdiff(command, *case, "-o", tmp_path / "result", *into(tmp_path / "first"))
    assert first.returncode == 0
    validate(json.loads((tmp_path / "first/json").read_text()))
    again = opdiff("report", tmp_path / "first/json", *into(tmp_path / "again"))
    assert again.stdout == first.stdout
    assert contents(tmp_path / "again") == contents(tmp_path / "first")


def test_stored_reports_fit_the_schema():
    stored = list((ROOT / "test/data").glob("*-schema-1.json"))
    assert len(stored) == 5
    for path in stored:
        validate(json.loads(path.read_text()))


def test_the_schema_refuses_what_opdiff_would_never_write():
    report = report_of("run", *DEMO)
    for change in ({"verdict": "fine"}, {"outputs": [{"name": "y"}]}, {"culprit": "x"}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(report | change, json.loads(SCHEMA))


@each_run
def test_the_same_command_gives_the_same_json_whatever_else_it_writes(run, tmp_path):
    opdiff("run", *run, *into(tmp_path / "all"), "--trace", tmp_path / "trace.h5", "--break")
    assert opdiff("run", *run, "--json", "-").stdout == contents(tmp_path / "all")["json"]


@each_run
def test_report_renders_every_format_again_from_json_or_a_trace(run, tmp_path):
    first = opdiff("run", *run, *into(tmp_path / "run"), "--trace", tmp_path / "trace.h5")
    for saved in ("run/json", "trace.h5"):
        folder = tmp_path / f"from {saved.replace('/', ' ')}"
        again = opdiff("report", tmp_path / saved, *into(folder))
        assert (again.returncode, again.stdout) == (0, first.stdout)
        assert contents(folder) == contents(tmp_path / "run")


def test_report_opens_what_earlier_releases_wrote(tmp_path):
    done = opdiff("report", ROOT / "test/data/report-schema-1.json", *into(tmp_path / "first"))
    assert "overflow in node_pow_2 (Pow), op 10 of 15" in done.stdout
    assert re.search(r"target +6.89e-5 +45248 +196 +0 +11 +0", done.stdout)
    assert "gives 26" in opdiff("report", ROOT / "test/data/trace-version-1.h5").stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"schema": 2}, "schema is 2, and should be at most 1"),
        ({"verdict": "fine"}, 'verdict is "fine", and should be one of agree, diverged'),
        ({"ops": [{"name": 3}]}, "ops[0].name is 3, and should be text"),
        ({"sample": 7}, "sample is 7"),
        ({"culprit": None}, "culprit is missing"),
        ({"target": None}, "from another command"),
    ],
)
def test_report_names_what_is_wrong_with_a_file(change, message, tmp_path):
    (tmp_path / "saved").write_text(json.dumps(report_of("run", *DEMO) | change))
    (tmp_path / "page").write_text("older")
    done = opdiff("report", tmp_path / "saved", "--html", tmp_path / "page")
    assert (done.returncode, (tmp_path / "page").read_text()) == (2, "older")
    assert message in done.stderr


def test_no_report_overwrites_a_source_or_another_report(tmp_path):
    saved = tmp_path / "saved.json"
    opdiff("run", *DEMO, "--json", saved)
    assert "would destroy" in opdiff("report", saved, "--html", saved).stderr
    assert "neither a trace nor JSON" in opdiff("report", DEMO[0]).stderr
    twice = opdiff("run", *DEMO, "--html", tmp_path / "a", "--junit", f"{tmp_path}/./a")
    assert "two reports would go to" in twice.stderr
    assert "standard output" in opdiff("run", *DEMO, "--json", "-", "--markdown", "-").stderr


def test_a_capture_that_h5py_wrote_runs_but_has_no_report(tmp_path):
    with h5py.File(tmp_path / "capture.h5", "w") as file:
        file["opdiff_format"] = 1
        file["model/path"] = "model.onnx"
        file["model/files/model.onnx"] = memoryview(DEMO[0].read_bytes())
    assert report_of("run", tmp_path / "capture.h5", *EMULATED)["verdict"] == "agree"
    assert "holds no report yet" in opdiff("report", tmp_path / "capture.h5").stderr


def junit_of(run):
    return ElementTree.fromstring(opdiff("run", *run, "--junit", "-").stdout)


@pytest.mark.parametrize(
    ("run", "outcomes"),
    [
        ("agree", {"verdict": "system-out", "output logits": None}),
        ("overflow", {"verdict": "failure", "output logits": "failure"}),
        ("loss scale", {"output loss": None, "output w0_gradient": "failure"}),
        ("unsupported", {"verdict": "error", "not judged: unsupported": "skipped"}),
        ("samples", {f"sample {DUMPS}/polygraphy-results.json[0]": None, "verdict": "failure"}),
    ],
)
def test_junit_has_a_case_for_the_verdict_and_each_output(run, outcomes):
    suite = junit_of(RUNS[run]).find("testsuite")
    found = {case.get("name"): case[0].tag if len(case) else None for case in suite}
    assert outcomes.items() <= found.items()
    counts = [int(suite.get(key)) for key in ("tests", "failures", "errors", "skipped")]
    tags = ("testcase", "*/failure", "*/error", "*/skipped")
    assert counts == [len(suite.findall(tag)) for tag in tags]


def test_a_junit_case_is_the_same_on_a_cpu_and_on_a_gpu():
    def identities(*flags):
        xml = opdiff("run", *DEMO, *flags, "--junit", "-", environment=STANDIN).stdout
        return [case.attrib for case in ElementTree.fromstring(xml).iter("testcase")]

    # Only a GPU's kernels have bounds, and so cases for those that were not judged.
    assert identities("--target", "cuda")[:2] == identities() == identities("--gpu-model", "h100")
    assert identities()[0] == {"classname": "model.onnx (fp16)", "name": "verdict"}


def test_every_format_says_what_changed_since_the_baseline(tmp_path):
    run = overflow_case(tmp_path)
    opdiff("run", *run, "--json", tmp_path / "known.json")
    run += ["--baseline", tmp_path / "known.json"]
    suite = junit_of(run).find("testsuite")
    assert [case[0].tag for case in suite] == ["system-out", "skipped"]
    assert "nothing is new or worse" in opdiff("run", *run, "--markdown", "-").stdout

    np.savez(tmp_path / "inputs.npz", x=np.float32(SQUARED) * 100)
    done = opdiff("run", *run, *into(tmp_path / "worse"))
    assert done.returncode == 1
    reports = contents(tmp_path / "worse")
    validate(json.loads(reports["json"]))
    assert [case[0].tag for case in junit_of(run).find("testsuite")] == ["failure", "failure"]
    for text in (done.stdout, reports["markdown"], reports["junit"], reports["html"]):
        assert "worse: the share of inf or NaN in y goes from 0.333 to 0.833" in text
    opdiff("report", tmp_path / "worse/json", *into(tmp_path / "again"))
    assert contents(tmp_path / "again") == reports


def test_names_stay_text_in_xml_and_on_the_terminal(tmp_path):
    run = overflow_case(tmp_path, HOSTILE, HOSTILE + "y")
    suite = junit_of(run).find("testsuite")
    assert [case.get("name") for case in suite] == ["verdict", f"output {HOSTILE_AS_SHOWN}y"]
    assert HOSTILE_AS_SHOWN in suite[0][0].get("message")
    text = opdiff("run", *run).stdout
    assert HOSTILE_AS_SHOWN in text
    assert text.replace("\n", "").isprintable()


def test_names_are_only_ever_code_in_markdown(tmp_path):
    def prose_and_code(name):
        text = opdiff("run", *overflow_case(tmp_path, name, name + "y"), "--markdown", "-").stdout
        blocks = MarkdownIt("commonmark").enable("table").parse(text)
        tokens = [token for block in blocks for token in block.children or [block]]
        is_code = {"fence", "code_inline"}.__contains__
        prose = [(x.type, "" if is_code(x.type) else x.content) for x in tokens]
        return prose, [x.content for x in tokens if is_code(x.type)]

    prose, code = prose_and_code(HOSTILE)
    assert prose == prose_and_code("plain")[0]
    assert ("table_open", "") in prose
    assert f"{HOSTILE_AS_SHOWN} (Square)" in code


def test_the_summary_is_short_and_its_command_cures():
    text = opdiff("run", *DEMO, "--markdown", "-").stdout
    assert text.startswith("### ❌ opdiff: diverged\n")
    assert len(text.splitlines()) < 40
    command = shlex.split(re.search("```sh\n(.*)\n", text)[1])
    assert opdiff(*command[1:]).returncode == 0
