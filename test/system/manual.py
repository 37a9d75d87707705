"""The manual's examples, and the comparison of the output that a page shows with the real one.

docs/internals/testing.md has the conventions. python/tests/test_manual.py uses this module too.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES_WITH_EXAMPLES = [page for page in PAGES if page.parent.name in ("start", "guides")]
PAGES_WITH_EXAMPLES.append(ROOT / "README.md")

# The pages show the emulation's output, so a GPU must not take its place.
WITHOUT_A_GPU = {"CUDA_VISIBLE_DEVICES": "", "OPDIFF_CUDA_MODULE": ""}

SHELL_LANGUAGES = ("console", "sh")
NOT_RUN = re.compile(r"<!-- not run: \S.+ -->")
# Shorter whole numbers are counts, shapes and lines, which are the same on every CPU.
MEASURED = re.compile(r"(?<![\w.])(\d+\.\d+(?:e[-+]?\d+)?|\d+e[-+]?\d+|\d{5,})")
ANY_NUMBER = r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)"


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    place: str
    runs: bool
    output: str  # the `text` block straight after it


def name_of(page):
    return str(page.relative_to(ROOT))


def tokens_of(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def blocks_of(page):
    tokens = tokens_of(page)
    return [
        Block(
            language=token.info,
            text=token.content,
            place=f"{page.name}:{token.map[0] + 1}",
            runs=before is None or not NOT_RUN.fullmatch(before.content.strip()),
            output=after.content if after is not None and after.info == "text" else "",
        )
        for before, token, after in zip([None, *tokens], tokens, [*tokens[1:], None], strict=False)
        if token.type in ("fence", "code_block")
    ]


def examples_of(page, *languages):
    return [block for block in blocks_of(page) if block.runs and block.language in languages]


def pages_with(*languages):
    return [page for page in PAGES_WITH_EXAMPLES if examples_of(page, *languages)]


def copy_samples(folder):
    shutil.copytree(ROOT / "samples", folder / "samples")


def pattern_of_words(text):
    """With a group for each measured figure."""
    pieces = MEASURED.split(" ".join(text.split()))
    pieces[0::2] = [
        re.escape(piece).replace(r"\ ", r"\s+").replace("…", ".*") for piece in pieces[0::2]
    ]
    pieces[1::2] = [ANY_NUMBER] * len(pieces[1::2])
    return "".join(pieces)


def is_near(shown, printed):
    larger, smaller = sorted((float(shown), float(printed)), reverse=True)
    if shown.isdigit():
        return larger <= 1.002 * smaller
    # A figure this small is FP32's rounding noise, which depends on the order of a sum.
    return larger <= (2 if larger < 1e-5 else 1.05) * smaller


def matches(shown, printed):
    """Word by word. A line of `...` stands for any lines, and `…` for a part of one."""
    printed = printed.replace("the NVIDIA driver sees no GPU", "no NVIDIA driver is installed")
    parts = [pattern_of_words(part) for part in re.split(r"^\.\.\.$", shown, flags=re.MULTILINE)]
    whole_lines = [rf"^\s*{part}\s*$" if part else "" for part in parts]
    match = re.fullmatch("(?s:.*?)".join(whole_lines), printed, re.MULTILINE)
    return match is not None and all(map(is_near, MEASURED.findall(shown), match.groups()))


def assert_matches(shown, printed, place):
    assert matches(shown, printed), f"{place} shows:\n{shown}\nBut this was printed:\n{printed}"


def watches_a_program(block):
    """Such commands need the Python package and PyTorch, so the package's tests run them."""
    return block.language in SHELL_LANGUAGES and "opdiff watch" in block.text


class Terminal:
    """Starts in what looks like the repository's root, and remembers each `cd`."""

    def __init__(self, folder, folder_of_opdiff):
        self.folder = folder / "repository"
        self.note_of_folder = folder / "folder.txt"
        copy_samples(self.folder)
        path = [str(folder_of_opdiff), str(Path(sys.executable).parent), os.environ["PATH"]]
        settings = {"PATH": os.pathsep.join(path), "LC_ALL": "C.UTF-8", "DEBUGINFOD_URLS": ""}
        self.environment = os.environ | WITHOUT_A_GPU | settings

    def run(self, script):
        remember = shlex.quote(f"pwd > {shlex.quote(str(self.note_of_folder))}")
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", f"trap {remember} EXIT\n{script}"],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            check=False,
            timeout=120,
        )
        self.folder = Path(self.note_of_folder.read_text().removesuffix("\n"))
        return done


def commands_of(transcript):
    """Each command, with the lines that continue it, and the output shown for it."""
    before, *rest = re.split(r"^\$ ((?:.*\\\n)*.*)\n", transcript, flags=re.MULTILINE)
    assert not before, f"a console block must start with a command, not with {before!r}"
    return zip(rest[0::2], rest[1::2], strict=True)


def run_blocks(blocks, terminal):
    for block in blocks:
        is_script = block.language == "sh"
        for command, shown in [(block.text, "...")] if is_script else commands_of(block.text):
            place = f"{block.place}: `{command}`"
            marked = re.search(r"# exit (\d+)$", command)
            done = terminal.run(command)
            assert done.returncode == (int(marked[1]) if marked else 0), f"{place}\n{done.stdout}"
            assert_matches(shown, done.stdout, place)
