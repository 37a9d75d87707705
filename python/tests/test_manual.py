"""The manual's Python examples run, and print what it shows."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[2] / "test/system"))

from manual import WITHOUT_A_GPU, assert_matches, copy_samples, examples_of, name_of, pages_with


@pytest.mark.parametrize("page", pages_with("python"), ids=name_of)
def test_the_examples_of_a_page_print_what_it_shows(page, tmp_path, monkeypatch, capsys):
    copy_samples(tmp_path)
    monkeypatch.chdir(tmp_path)
    for name, value in WITHOUT_A_GPU.items():
        monkeypatch.setenv(name, value)
    # In this process, which has imported the frameworks already. A page's blocks share their names.
    names = {"__name__": "__main__"}
    for number, block in enumerate(examples_of(page, "python")):
        # Reports give source lines, which the frameworks look up in a real file.
        file = tmp_path / f"example_{number}.py"
        file.write_text(block.text, "utf-8")
        exec(compile(block.text, file, "exec"), names)
        assert_matches(block.output, capsys.readouterr().out, block.place)
