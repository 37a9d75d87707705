"""The manual's Python examples run, and print what it shows."""

import shlex
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[2] / "test/system"))

from manual import (
    PAGES_WITH_EXAMPLES,
    SHELL_LANGUAGES,
    WITHOUT_A_GPU,
    Terminal,
    assert_matches,
    copy_samples,
    examples_of,
    name_of,
    pages_with,
    run_blocks,
    watches_a_program,
)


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


def watch_commands(page):
    return list(filter(watches_a_program, examples_of(page, *SHELL_LANGUAGES)))


@pytest.mark.parametrize("page", list(filter(watch_commands, PAGES_WITH_EXAMPLES)), ids=name_of)
def test_the_watch_commands_of_a_page_print_what_it_shows(page, tmp_path):
    command = tmp_path / "opdiff"
    command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m opdiff "$@"\n')
    command.chmod(0o755)
    run_blocks(watch_commands(page), Terminal(tmp_path, tmp_path))
