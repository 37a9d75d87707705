#!/usr/bin/env python3
"""Holds opdiff to the properties in properties.py, on seeded random graphs.

The default seeds take under a minute. For a long search, give more: --seeds 0:5000
"""

import argparse
import shutil
import sys
import tempfile
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

from properties import PROPERTIES, Broken, Case
from steps import random_graph


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--opdiff", type=Path, default=Path("build/opdiff"))
    parser.add_argument("--seeds", default="0:100", metavar="FIRST:END")
    parser.add_argument("--only", default="*", help="a glob over the properties' names")
    parser.add_argument("--keep", type=Path, help="a folder for the files of each seed that fails")
    args = parser.parse_args()
    properties = [test for test in PROPERTIES if fnmatch(test.__name__, args.only)]
    held, broken, kinds = Counter(), Counter(), set()
    for seed in range(*map(int, args.seeds.split(":"))):
        graph = random_graph(seed)
        kinds |= {node.op_type for node in graph.nodes}
        with tempfile.TemporaryDirectory() as folder:
            case = Case(args.opdiff.resolve(), graph, Path(folder))
            for test in properties:
                try:
                    held[test] += test(case)
                except Broken as fault:
                    broken[test] += 1
                    print(f"seed {seed}, {test.__name__}: {str(fault).strip()}", flush=True)
                    if args.keep:
                        shutil.copytree(folder, args.keep / str(seed), dirs_exist_ok=True)
    print(f"Random graphs with {len(kinds)} types of op:")
    for test in properties:
        print(f"  {test.__name__}: {held[test]} of {held[test] + broken[test]}")
    return 0 if not broken and all(held[test] for test in properties) else 1


if __name__ == "__main__":
    sys.exit(main())
