import warnings

import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def replace_kernel():
    """Takes an op's name and a function, which is then PyTorch's kernel for it on the CPU."""
    library = torch.library.Library("aten", "IMPL")

    def replace(name, kernel):
        with warnings.catch_warnings(action="ignore"):
            library.impl(name, kernel, "CPU")

    yield replace
    library._destroy()
