#!/usr/bin/env python3
"""Runs clang-tidy on the sources of several layers as one unit: tidy.py BUILD [UNIT ...]

Most of its time goes into library headers, which it would otherwise read once for each file. So
the names that are private to a file must be unique in their unit.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# These define or use a main function, or macros that set up a library.
ALONE = {"main.cpp"}
# Any other CMake target is a unit by itself.
UNITS = {
    "basics": {"core", "number", "tensor", "graph", "policy", "exec", "ops"},
    "verdict": {"observe", "kernel_check", "compare", "locate", "explain"},
    "tools": {"fix", "quantise", "reduce", "inspect", "diff", "trace", "watch"},
    "files": {"io", "hdf5_helper"},
    "backends": {"reference", "emulated", "cuda"},
    "front": {"api", "cli"},
}
# At its default of 225,000 steps for each function, the analyzer takes over eight minutes on one
# large folder, and CI would pass its 45.
ANALYZER = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=5000"]


def sources_in(compiled: Path) -> list[Path]:
    """A file of CMake's unity build only includes others."""
    if compiled.parent.name != "Unity":
        return [compiled]
    return [Path(name) for name in re.findall(r'#include "(.*)"', compiled.read_text())]


def units(build: Path) -> dict[Path, tuple[list[str], list[Path]]]:
    """For each unit, its compiler flags and its sources."""
    found: dict[Path, tuple[list[str], list[Path]]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        for source in sources_in(Path(entry["file"])):
            if source.is_relative_to(build) or "site-packages" in source.parts:
                continue
            # The unit lies in the target's folder, whose .clang-tidy then applies.
            target = Path(words[words.index("-o") + 1].split(".dir/")[0])
            layer = target.name.removeprefix("opdiff_")
            shared = [Path(name) for name, layers in UNITS.items() if layer in layers]
            unit = shared[0] if shared else target.parent.parent / layer
            if source.name in ALONE:
                unit = target.parent.parent / layer / source.stem
            flags, sources = found.setdefault(unit, (words[1 : words.index("-o")], []))
            flags += [x for x in words if x.startswith(("-D", "-I", "-isystem")) and x not in flags]
            sources.append(source)
    return found


def check(build: Path, unit: Path, flags: list[str], sources: list[Path]) -> bool:
    # The analyzer looks into included sources only under this name.
    combined = build / "tidy" / unit / "UnifiedSource.cpp"
    combined.parent.mkdir(parents=True, exist_ok=True)
    combined.write_text(
        "".join(f'#include "{path}"  // NOLINT(bugprone-suspicious-include)\n' for path in sources)
    )
    command = ["clang-tidy-19", "--quiet", str(combined), "--", *flags, *ANALYZER]
    command.append("-fno-caret-diagnostics")
    done = subprocess.run(command, cwd=build, check=False, capture_output=True, text=True)
    print(done.stdout + (done.stderr if done.returncode else ""), end="", flush=True)
    return done.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    for folder in (".", "test"):
        (build / "tidy" / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / folder / ".clang-tidy", build / "tidy" / folder)
    asked = sys.argv[2:]
    chosen = [item for item in units(build).items() if not asked or item[0].name in asked]
    if not chosen:
        sys.exit("no such unit")
    chosen.sort(key=lambda item: -len(item[1][1]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda item: check(build, item[0], *item[1]), chosen))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
