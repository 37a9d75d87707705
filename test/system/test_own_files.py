"""Writing a report loses nothing, and a small address space ends in a message."""

import os
import resource
import shutil
import subprocess

import pytest

from support import DEMO, EMULATED, OPDIFF, ROOT, opdiff

WRITING_FLAGS = ["--json", "--html", "--junit", "--markdown", "--trace", "--save-outputs"]


def assert_refused(file, *arguments):
    before = file.read_bytes()
    done = opdiff(*arguments)
    assert (done.returncode, file.read_bytes()) == (2, before)
    assert "would destroy" in done.stderr


@pytest.mark.parametrize("flag", WRITING_FLAGS)
def test_a_sample_in_a_folder_is_refused_under_any_name(tmp_path, flag):
    (tmp_path / "all").mkdir()
    for name in ("1.npz", "2.npz"):
        shutil.copy(DEMO[2], tmp_path / "all" / name)
    (tmp_path / "soft").symlink_to(tmp_path / "all/2.npz")
    (tmp_path / "hard").hardlink_to(tmp_path / "all/2.npz")
    for name in ("all/2.npz", "soft", "hard"):
        words = ["run", DEMO[0], "--inputs", tmp_path / "all", flag, tmp_path / name]
        assert_refused(tmp_path / "all/2.npz", *words)


def test_no_command_writes_over_a_checkpoint(tmp_path):
    index = next((ROOT / "test/data/tf").rglob("variables.index"))
    model = shutil.copytree(index.parents[1], tmp_path / "model")
    for file in [model / "saved_model.pb", *(model / "variables").iterdir()]:
        assert_refused(file, "run", model, "--json", file)
        assert_refused(file, "fix", model, "-o", file)
        assert_refused(file, "inspect", model, "--json", file)
        assert_refused(file, "diff", model, model, "--json", file)


def test_a_report_on_a_descriptor_is_appended(tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    with (tmp_path / "log").open("a") as log:
        subprocess.run([OPDIFF, "run", *DEMO, "--markdown", "/dev/stdout"], stdout=log, check=False)
    text = (tmp_path / "log").read_text()
    assert text.startswith("earlier\nDIVERGED")
    assert "`node_pow_2" in text or "node\\_pow\\_2" in text


def test_a_closed_pipe_leaves_the_files_fresh_and_as_private_as_they_were(tmp_path):
    page = tmp_path / "page.html"
    page.write_text("stale")
    page.chmod(0o600)
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run([OPDIFF, "run", *DEMO, "--html", page], stdout=writer, check=False)
    os.close(writer)
    assert "node_pow_2" in page.read_text()
    assert page.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("megabytes", [150, 200, 300, 400, 500, 700])
def test_a_small_address_space_gives_the_answer_or_says_so(megabytes):
    done = subprocess.run(
        [OPDIFF, "run", *DEMO, *EMULATED, "--threads", "2"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20,) * 2),
        capture_output=True,
        text=True,
        check=False,
        timeout=60,
    )
    said = done.stdout + done.stderr
    assert (done.returncode == 1 and "node_pow_2" in said) or (
        done.returncode == 3 and ("memory" in said or "address space" in said)
    ), said
