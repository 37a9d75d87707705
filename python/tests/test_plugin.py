"""`pytest --opdiff`"""

import json
import subprocess
import sys
from importlib.metadata import entry_points
from xml.etree import ElementTree

import pytest

SUITE = """
import unittest

import pytest
import torch

import opdiff

LARGE = torch.full((4,), 300.0).half()


class Norm(torch.nn.Module):
    def forward(self, x):
        return x / (x * x).sum().sqrt()


class Tripled(torch.autograd.Function):
    forward = staticmethod(lambda context, x: 3 * x)
    backward = staticmethod(lambda context, gradient: 2 * gradient)


def train():
    layer = torch.nn.Linear(4, 4)
    Tripled.apply(layer(torch.ones(2, 4))).sum().backward()


def test_sound():
    assert Norm()(LARGE / 100).isfinite().all()


def test_plain():
    assert 1 + 1 == 2


def test_quiet_overflow():
    assert Norm()(LARGE).isfinite().all()


def test_own_failure():
    assert Norm()(LARGE).sum() > 0


def test_skipped():
    pytest.skip("of its own accord")


@pytest.mark.xfail(strict=False)
def test_expected():
    Norm()(LARGE)


@pytest.mark.no_opdiff
def test_exempt():
    Norm()(LARGE)


@pytest.mark.opdiff(check=False, allow="Norm")
def test_allowed():
    Norm()(LARGE)


def test_unchecked_backward():
    train()


@pytest.mark.opdiff
def test_marked_backward():
    train()


def test_backward_with_fixture(opdiff_check):
    train()


@pytest.mark.opdiff(chek=True)
def test_misspelt():
    pass


def test_that_calls_opdiff():
    opdiff.assert_agrees(Norm(), LARGE / 100)


class TestCase(unittest.TestCase):
    def test_of_unittest(self):
        Norm()(LARGE)
"""
ASKED = {"test_own_failure", "test_marked_backward", "test_backward_with_fixture", "test_misspelt"}
WATCHED = {"test_quiet_overflow", "test_of_unittest"}


def run_pytest(folder, *flags):
    """The text, and the message of each test that fails."""
    # In a checkout there is no entry point.
    load = [] if entry_points(group="pytest11", name="opdiff") else ["-p", "pytest_opdiff"]
    command = [sys.executable, "-m", "pytest", *load, "--junitxml=out.xml", "--strict-markers"]
    done = subprocess.run(
        [*command, *flags], cwd=folder, capture_output=True, text=True, check=False
    )
    if done.returncode > 1:
        return done.stdout + done.stderr, None
    cases = ElementTree.parse(folder / "out.xml").iter("testcase")
    return done.stdout, {x.get("name"): x[-1].text for x in cases if x.find("failure") is not None}


@pytest.fixture
def suite(tmp_path):
    (tmp_path / "test_model.py").write_text(SUITE)
    return tmp_path


def test_it_imports_nothing_and_says_nothing_unless_asked(tmp_path):
    (tmp_path / "test_idle.py").write_text(
        "import sys\ndef test_idle(): assert not {'opdiff', 'numpy', 'torch'} & set(sys.modules)"
    )
    text, failed = run_pytest(tmp_path, "-q")
    assert failed == {}
    assert "opdiff" not in text.replace(str(tmp_path), "")


def test_without_the_flag_only_marked_tests_are_watched(suite):
    _, failed = run_pytest(suite)
    assert failed.keys() == ASKED
    assert "wrong gradient" in failed["test_marked_backward"]
    assert "wrong gradient" in failed["test_backward_with_fixture"]
    assert "'chek'" in failed["test_misspelt"]


def test_the_flag_fails_what_diverges_and_a_baseline_accepts_it(suite):
    text, failed = run_pytest(suite, "--opdiff", "--opdiff-reports", "known")
    assert failed.keys() == ASKED | WATCHED
    assert "overflow in mul at test_model.py:14" in failed["test_quiet_overflow"]
    assert "assert tensor(0." in failed["test_own_failure"]
    assert "6 diverged" in text
    assert "1 xfailed" in text
    (report,) = (suite / "known").glob("*quiet_overflow*.json")
    assert json.loads(report.read_text())["program"] == "test_model.py::test_quiet_overflow"

    changed = SUITE.replace("Norm()(LARGE / 100)", "Norm()(LARGE)")
    (suite / "test_model.py").write_text("# Every line has moved.\n" + changed)
    text, failed = run_pytest(suite, "--opdiff", "--opdiff-baseline", "known")
    assert failed.keys() == {"test_own_failure", "test_misspelt", "test_sound"}
    assert "6 with a known fault" in text
    assert "no folder" in run_pytest(suite, "--opdiff", "--opdiff-baseline", "gone")[0]


def test_it_watches_tensorflow(tmp_path):
    (tmp_path / "test_keras.py").write_text(
        """
import keras, numpy, pytest

@pytest.mark.parametrize("size", [1, 300])
def test_square(size):
    model = keras.Sequential([keras.layers.Lambda(lambda x: x * x, dtype="float16")])
    model(numpy.full((1, 4), size, "float16"))
"""
    )
    _, failed = run_pytest(tmp_path, "--opdiff")
    assert list(failed) == ["test_square[300]"]
    assert "overflow" in failed["test_square[300]"]
