#!/usr/bin/env python3
"""Times a quantised run and its ranking, and holds that ranking to trying each product alone.

It takes the folders that quantised_models.py writes. Times are of the CPU, on one thread.
"""

import argparse
import resource
from pathlib import Path
from typing import Any

from unseen_inputs import report_of

TOP = 8


def timed(runs: int, *words: str | Path) -> tuple[float, dict[str, Any]]:
    """The least time of the runs, and the report."""
    seconds = []
    for _ in range(runs):
        start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        report = report_of(*words)
        seconds.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start)
    return min(seconds), report


def measure(opdiff: Path, folder: Path, recipes: list[str], runs: int) -> None:
    sample = sorted(folder.glob("seen/*.npz"))[-1]
    run: list[str | Path] = [opdiff, "run", folder / "model.onnx", "--inputs", sample]
    # With this tolerance no run searches for a culprit, unless it has NaN.
    run += ["--target", "emulated", "--threads", "1", "--tolerance", "1e30"]
    for precision in ("fp16", "fp32"):
        half, report = timed(runs, *run, "--precision", precision)
        # A mask's constant can overflow 16 bits, and the search for that would count too.
        if report["verdict"] == "agree":
            break
    print(f"{folder.name}: a sound {precision} run takes {half:.2f} s")
    for recipe in recipes:
        alone, _ = timed(runs, *run, "--precision", recipe, "--ranking", "none")
        print(f"  {recipe}: {alone / half:.2f} times that", flush=True)

    ranked, report = timed(1, *run, "--precision", recipes[0])
    slowly, truth = timed(1, *run, "--precision", recipes[0], "--ranking", "each")
    quick = [entry["op"] for entry in report["sensitivity"]]
    costs = {entry["op"]: entry["drift"] ** 2 for entry in truth["sensitivity"]}
    best = list(costs)[:TOP]
    same = next((at for at in range(TOP) if quick[at] != best[at]), TOP)
    share = sum(costs[x] for x in quick[:TOP]) / sum(costs[x] for x in best)
    print(
        f"  with its ranking of {len(costs)} products, {recipes[0]} takes {ranked / half:.1f} such "
        f"runs, and {slowly / half:.1f} with each tried alone. The first {same} are the same, and "
        f"{len(set(quick[:TOP]) & set(best))} of the first {TOP}, which have "
        f"{share:.1%} of the true ones' cost"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--recipes", default="int8,fp8,fp8-row,fp8-block,mxfp8,mxfp4,nvfp4,int4")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--opdiff", type=Path, default=Path("build/opdiff"))
    args = parser.parse_args()
    for folder in args.folders:
        measure(args.opdiff, folder, args.recipes.split(","), args.runs)


if __name__ == "__main__":
    main()
