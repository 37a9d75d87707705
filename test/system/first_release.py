"""The commands and files of the first release. test/data/first-release/make.py uses this too."""

import json
import lzma
import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STORED = ROOT / "test/data/first-release"


def commands():
    lines = (STORED / "commands.txt").read_text().splitlines()
    return [line for line in lines if not line.startswith("#")]


def stored(name):
    return lzma.decompress((STORED / f"{name}.xz").read_bytes())


def prepare(folder):
    (folder / "samples").symlink_to(ROOT / "samples")
    (folder / "dumps").symlink_to(ROOT / "test/data/dumps")


def outcome_of(binary, line, folder):
    done = subprocess.run(
        [binary, *shlex.split(line), "--json", "-"],
        cwd=folder,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "OPDIFF_CUDA_MODULE": ""},
        capture_output=True,
        check=False,
    )
    return {"exit": done.returncode, "report": json.loads(done.stdout or "null")}
