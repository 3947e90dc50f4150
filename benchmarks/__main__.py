"""Run the comparisons, and print the tables of docs/performance.md."""

import argparse
import importlib

from benchmarks.harness import missing_peers

SECTIONS = [
    "engine",
    "networks",
    "training",
    "large",
    "sequences",
    "decorated",
    "programs",
    "loops",
    "mathematics",
    "scaling",
    "tools",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; all by default")
sections = parser.parse_args().sections or SECTIONS
if not set(sections) <= set(SECTIONS):
    parser.error(f"the sections are {', '.join(SECTIONS)}")
for section in sections:
    importlib.import_module(f"benchmarks.{section}").run()
if missing_peers:
    print(f"Skipped, as they are not installed: {', '.join(sorted(missing_peers))}.")
