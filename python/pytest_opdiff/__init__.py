"""`pytest --opdiff` watches each test's PyTorch or TensorFlow code.

pytest loads this in every project of the environment. So it stands outside the package `opdiff`,
and imports that only once a test is to be watched.
"""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Generator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from opdiff import Watch

# Until the test's outcome is known, the text that fails it, or the error in asking for a watch.
_FAILURE = pytest.StashKey[str]()
# pytest-xdist sends a test's properties back from its workers.
_PROPERTY = "opdiff"
_LONGEST_NAME = 120
_MOST_LISTED = 10


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("opdiff", "finding numerical faults with opdiff").addoption
    add("--opdiff", action="store_true", help="fail each test in which an op makes a harmful NaN")
    add("--opdiff-check", action="store_true", help="also judge every kernel against FP64")
    add("--opdiff-reports", metavar="DIR", help="write JSON, HTML and SARIF for each faulty test")
    add("--opdiff-baseline", metavar="DIR", help="accept the faults of an earlier --opdiff-reports")


def _watches_all(config: pytest.Config) -> bool:
    return bool(config.getoption("opdiff") or config.getoption("opdiff_check"))


def _folder(config: pytest.Config, option: str) -> Path | None:
    """A test may change the current folder."""
    given = config.getoption(option)
    return config.invocation_params.dir / given if given else None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "opdiff(**keywords): watch this test and check its kernels; takes opdiff.watch's keywords",
    )
    config.addinivalue_line("markers", "no_opdiff: never watch this test")
    if _watches_all(config) and not (find_spec("torch") or find_spec("tensorflow")):
        raise pytest.UsageError("--opdiff needs PyTorch or TensorFlow, and neither is installed")
    reports, baseline = _folder(config, "opdiff_reports"), _folder(config, "opdiff_baseline")
    if baseline and not baseline.is_dir():
        raise pytest.UsageError(f"--opdiff-baseline: there is no folder {baseline}")
    if baseline and reports and baseline.resolve() == reports.resolve():
        raise pytest.UsageError("--opdiff-reports would overwrite --opdiff-baseline")
    try:
        if reports:
            reports.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise pytest.UsageError(f"--opdiff-reports: {error.strerror}: {reports}") from None


@pytest.fixture
def opdiff_check() -> None:
    """Watches the test that uses it, and judges its kernels against FP64."""


def _file_stem(item: pytest.Item) -> str:
    """Tests whose names differ only in signs, or in case, must not share a file."""
    digest = hashlib.sha256(item.nodeid.encode(errors="replace")).hexdigest()[:8]
    return (
        re.sub(r"[^\w.]+", "-", item.nodeid, flags=re.ASCII)[-_LONGEST_NAME:].strip("-.")
        + "-"
        + digest
    )


def _keywords(item: pytest.Item) -> dict[str, Any] | None:
    """None if the test is not to be watched."""
    markers = list(item.iter_markers("opdiff"))
    is_marked = bool(markers) or "opdiff_check" in getattr(item, "fixturenames", ())
    if item.get_closest_marker("no_opdiff") or not (is_marked or _watches_all(item.config)):
        return None
    # The test runs to its end, as it would unwatched.
    keywords = {"stop": False, "check": is_marked or item.config.getoption("opdiff_check")}
    if folder := _folder(item.config, "opdiff_baseline"):
        path = folder / f"{_file_stem(item)}.json"
        keywords["baseline"] = path if path.exists() else None
    for marker in reversed(markers):
        if marker.args:
            raise TypeError("the marker takes only keywords")
        keywords |= marker.kwargs
    return keywords


def _begin(item: pytest.Item) -> Watch | None:
    keywords = _keywords(item)
    if keywords is None:
        return None
    import opdiff

    watch = opdiff.watch(**keywords)
    watch.program = item.nodeid
    return watch.__enter__()


def _conclude(item: pytest.Item, watch: Watch, has_raised: bool) -> None:
    report, facts = watch.report, watch.facts
    if report.culprit:
        is_new = facts.outcome == "diverged"
        item.user_properties.append((_PROPERTY, "diverged" if is_new else "known"))
        if is_new:
            item.stash[_FAILURE] = report.text.rstrip()
        if folder := _folder(item.config, "opdiff_reports"):
            for kind in ("json", "html", "sarif"):
                path = folder / f"{_file_stem(item)}.{kind}"
                path.write_text(getattr(facts, kind)(), "utf-8")
    elif not facts.ops:
        item.user_properties.append((_PROPERTY, "idle"))
    elif report.agrees or has_raised:
        item.user_properties.append((_PROPERTY, "agree"))
    else:
        item.user_properties.append((_PROPERTY, report.text.partition("\n")[0]))


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    # pytest warns of any error that a wrapper of this kind raises.
    try:
        watch = _begin(item)
    except Exception as error:
        item.stash[_FAILURE] = f"opdiff cannot watch this test: {error}"
        watch = None
    outcome = yield
    if watch is not None:
        watch.__exit__(*(outcome.excinfo or (None, None, None)))
        _conclude(item, watch, outcome.excinfo is not None)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, None]:
    failure = item.stash.get(_FAILURE, None) if call.when == "call" else None
    if failure is None:
        yield
        return
    del item.stash[_FAILURE]
    ours = pytest.CallInfo.from_call(lambda: pytest.fail(failure, pytrace=False), "call").excinfo
    call.excinfo = call.excinfo or ours
    report = (yield).get_result()
    # The test's own failure stands, and this most likely explains it.
    if call.excinfo is not ours:
        report.sections.append(("opdiff", failure))


def pytest_terminal_summary(terminalreporter: Any) -> None:
    results = [
        value
        for reports in terminalreporter.stats.values()
        for report in reports
        if getattr(report, "when", None) == "call"
        for name, value in report.user_properties
        if name == _PROPERTY
    ]
    if not results:
        return
    words = {
        "agree": "sound",
        "diverged": "diverged",
        "known": "with a known fault",
        "incomplete": "not seen whole",
        "idle": "with no op to watch",
    }
    counts = Counter(x if x in words else "incomplete" for x in results)
    parts = [f"{counts[key]} {word}" for key, word in words.items() if counts[key]]
    terminalreporter.write_line(f"opdiff: {', '.join(parts)}")
    for line in [x for x in results if x not in words][:_MOST_LISTED]:
        terminalreporter.write_line(line)
