"""The manual's commands print what it shows, and its links lead somewhere."""

import os
import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from manual import (
    PAGES,
    PAGES_WITH_EXAMPLES,
    SHELL_LANGUAGES,
    Terminal,
    blocks_of,
    examples_of,
    matches,
    name_of,
    pages_with,
    run_blocks,
    tokens_of,
    watches_a_program,
)
from support import BUILD, ROOT

OTHER_LANGUAGES = ("python", "text", "json", "yaml", "cpp", "cmake")
SOURCE_ENDINGS = {"", ".h", ".cpp", ".cu", ".py", ".js", ".html", ".txt", ".cmake", ".toml"}


def run_examples(page, folder):
    blocks = [x for x in examples_of(page, *SHELL_LANGUAGES) if not watches_a_program(x)]
    terminal = Terminal(folder, BUILD.resolve())
    (terminal.folder / "build").symlink_to(BUILD.resolve())
    run_blocks(blocks, terminal)


@pytest.mark.parametrize("page", pages_with(*SHELL_LANGUAGES), ids=name_of)
def test_the_commands_of_a_page_print_what_it_shows(page, tmp_path):
    run_examples(page, tmp_path)


def test_no_block_escapes_the_tests_by_its_language():
    blocks = [block for page in PAGES_WITH_EXAMPLES for block in blocks_of(page)]
    assert [x.place for x in blocks if x.language not in SHELL_LANGUAGES + OTHER_LANGUAGES] == []


@pytest.mark.parametrize(
    "text",
    [
        "```console\n$ echo one\ntwo\n```",
        "```console\n$ echo one\n```",
        "```console\n$ false\n```",
        "```console\n$ true  # exit 1\n```",
        "```console\nopdiff --version\n```",
        "```sh\nfalse\ntrue\n```",
        "<!-- not run: -->\n```sh\nfalse\n```",
    ],
)
def test_a_wrong_example_is_noticed(text, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError):
        run_examples(tmp_path / "page.md", tmp_path)


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("op 10: drift 0.822\nnoise 8e-7\nthe end", True),
        ("op 10:   drift\n0.821 noise 9.6e-7\n...", True),
        ("...\nnoise …\n...", True),
        ("op 11: drift 0.822\n...", False),
        ("op 10: drift 0.7\n...", False),
        ("op 10: drift\n...", False),
        ("...\nnoise 8e-6\n...", False),
        ("...\nnoise 8e-7", False),
        ("...\nthe end\n...\nnoise 8e-7\n...", False),
        ("op 10: …", False),
    ],
)
def test_output_may_differ_only_in_spacing_last_digits_and_marked_gaps(shown, expected):
    assert matches(shown + "\n", "op 10: drift 0.822\nnoise 8e-7\nthe end\n") == expected


def anchors_of(page):
    """As GitHub makes them from the headings."""
    tokens = tokens_of(page)
    seen = Counter()
    anchors = set()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[index + 1].children)
            slug = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            anchors.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
    return anchors


def links_of(page):
    """The relative ones, and the images."""
    children = [child for token in tokens_of(page) for child in token.children or []]
    addresses = [child.attrGet("href") or child.attrGet("src") for child in children]
    return [unquote(address) for address in addresses if address and not urlsplit(address).scheme]


def file_of(link, page):
    path = link.partition("#")[0]
    return (page.parent / path).resolve() if path else page


def leads_somewhere(link, page):
    file, anchor = file_of(link, page), link.partition("#")[2]
    return file.exists() and (not anchor or (file.suffix == ".md" and anchor in anchors_of(file)))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_of_a_page_leads_somewhere(page):
    assert [link for link in links_of(page) if not leads_somewhere(link, page)] == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `--flag`\n\n| [a](#the---flag) [b](page.md#gone) | ![c](gone.png) |\n|-|-|"
    )
    broken = [link for link in links_of(page) if not leads_somewhere(link, page)]
    assert broken == ["page.md#gone", "gone.png"]


def test_the_way_in_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {file_of(link, index) for link in links_of(index)} | {index, ROOT / "README.md"}
    assert [name_of(page) for page in PAGES if page not in listed] == []


def source_files():
    for folder, folders, files in os.walk(ROOT):
        is_generated = {"CMakeCache.txt", "pyvenv.cfg"} & set(files)
        folders[:] = [] if is_generated else [x for x in folders if x == ".ci" or x[0] != "."]
        if not is_generated:
            yield from (Path(folder, x) for x in files if Path(x).suffix in SOURCE_ENDINGS)


def test_every_page_that_the_source_code_names_exists():
    named = [
        (name_of(file), link)
        for file in source_files()
        for link in re.findall(
            r"(?<![\w/])docs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text("utf-8", "replace")
        )
    ]
    assert named
    assert [entry for entry in named if not leads_somewhere(entry[1], ROOT / "README.md")] == []
