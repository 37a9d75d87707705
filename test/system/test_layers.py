"""The check that the build runs on each folder."""

import subprocess

import pytest

from support import ROOT


def objection(folder):
    words = [f"-DFOLDER={folder}", "-DALLOWED=core,import/onnx"]
    script = ROOT / "cmake/check_includes.cmake"
    done = subprocess.run(["cmake", *words, "-P", script], capture_output=True, text=True)
    assert bool(done.stderr) == (done.returncode != 0)
    return " ".join(done.stderr.split())


@pytest.mark.parametrize(
    "header",
    ['"locate/search.h"', '"import/tensorflow/x.h"', '"core/../locate/x.h"', "<cli/app.h>"],
)
def test_an_include_against_the_layers_is_refused(tmp_path, header):
    sound = '#include <sys/mman.h>\n#include "import/onnx/ops/x.h"\n#include "opdiff/model.h"\n'
    (tmp_path / "a.cpp").write_text(sound)
    assert not objection(tmp_path)
    (tmp_path / "a.cpp").write_text(f"{sound}#include {header}\n")
    assert "against the layers" in objection(tmp_path)


def test_a_folder_of_over_25_sources_is_refused(tmp_path):
    for number in range(25):
        (tmp_path / f"{number}.h").touch()
    assert not objection(tmp_path)
    (tmp_path / "more.cpp").touch()
    assert "26 sources" in objection(tmp_path)
