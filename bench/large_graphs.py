#!/usr/bin/python3
"""Times `opdiff diff` on 10,000 nodes and the HTML report of 20,000 ops, each beside a peer.

Needs the Debian packages that `make test` installs. Figures are medians of five.
"""

import argparse
import html
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service


def residual_graph(count: int, scope: str, edited: int = -1) -> str:
    """A text GraphDef. Its blocks are all alike, which is the hard case for matching."""
    shape = 'attr { key: "shape" value { shape { dim { size: 64 } } } }'
    kind = "value { type: DT_FLOAT }"
    lines = [f'node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" {kind} }} {shape} }}']
    names = ["x"]
    for at in range(count):
        op = "Abs" if at == edited else ["Tanh", "Neg", "Sin", "AddV2"][at % 4]
        reads = [names[-1], names[-4]] if op == "AddV2" else [names[-1]]
        names.append(f"{scope}/encoder/layer_{at // 4}/attention/self/query/projection/{op}")
        inputs = " ".join(f'input: "{name}"' for name in reads)
        lines.append(
            f'node {{ name: "{names[-1]}" op: "{op}" {inputs} attr {{ key: "T" {kind} }} }}'
        )
    return "\n".join(lines)


def seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def time_diff(opdiff: Path, folder: Path) -> None:
    first, second = folder / "a.pbtxt", folder / "b.pbtxt"
    first.write_text(residual_graph(10_000, "model"))
    second.write_text(residual_graph(10_000, "model_1", edited=5001))
    ours = seconds(lambda: output_of(opdiff, "diff", first, second))
    peer = seconds(lambda: output_of("diff", first, second))
    print(output_of(opdiff, "diff", first, second).splitlines()[0])
    print(f"opdiff diff: {ours:.2f} s; GNU diff, which finds every line changed: {peer:.2f} s")


def plain_table(report: Path) -> str:
    rows = []
    for op in json.loads(report.read_text())["ops"]:
        tensor = op["outputs"][0]
        sides = (tensor["reference"], tensor["target"])
        figures = [f"{float(x[key]):.3g}" for x in sides for key in ("max", "mean", "nan", "inf")]
        rows.append("<tr><td>" + "<td>".join([html.escape(op["name"]), op["type"], *figures]))
    return f"<!DOCTYPE html><table>{''.join(rows)}</table>"


def time_page(opdiff: Path, folder: Path) -> None:
    graph, report, page, plain = (folder / x for x in ("c.pbtxt", "c.json", "c.html", "plain.html"))
    graph.write_text(residual_graph(20_000, "model"))
    output_of(opdiff, "run", graph, "--precision", "fp16", "--json", report, "--html", page)
    plain.write_text(plain_table(report))
    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(f"--{flag}")
    service = Service(shutil.which("chromedriver"))
    with webdriver.Chrome(service=service, options=options) as browser:

        def draw(script: str) -> None:
            wait = "requestAnimationFrame(() => setTimeout(arguments[0]))"
            browser.execute_async_script(f"{script}; {wait}")

        def load(path: Path) -> None:
            browser.get("about:blank")
            browser.get(path.as_uri())
            draw("")

        peer, ours = seconds(lambda: load(plain)), seconds(lambda: load(page))
        sort = seconds(lambda: draw("document.querySelectorAll('#ops th button')[1].click()"))
    print(f"The page: {page.stat().st_size / 1e6:.1f} MB, drawn in {ours:.2f} s; ", end="")
    print(f"sorted by name in {sort:.2f} s. Its figures as a plain table: {peer:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--opdiff", type=Path, default=Path("build/opdiff"))
    opdiff = parser.parse_args().opdiff
    with tempfile.TemporaryDirectory() as scratch:
        time_diff(opdiff, Path(scratch))
        time_page(opdiff, Path(scratch))


if __name__ == "__main__":
    main()
