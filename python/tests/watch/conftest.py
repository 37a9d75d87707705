import contextlib

import pytest
import torch

import opdiff


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(params=[False, True], ids=["each op", "once a step"])
def watched(request):
    """Runs a function under a watch, on both of its paths, and gives the report."""

    def run(function, **options):
        watch = opdiff.watch(once_a_step=request.param, **options)
        with contextlib.suppress(opdiff.Diverged), watch:
            function()
        assert "opdiff itself failed" not in watch.report.text, watch.report.text
        return watch.report

    return run
