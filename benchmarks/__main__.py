"""Run every case in `cases/`, or those whose module or job contains one of the given words."""

import argparse
import importlib
import pkgutil
import time
from collections.abc import Iterator

from benchmarks import cases, pages
from benchmarks.harness import Case, measure


def chosen(words: list[str]) -> Iterator[Case]:
    names = [module.name for module in pkgutil.iter_modules(cases.__path__)]
    modules = [word for word in words if word in names]
    words = [word for word in words if word not in names]
    for name in modules or names:
        for case in importlib.import_module(f"benchmarks.cases.{name}").CASES:
            if not words or any(word in case.job for word in words):
                yield case


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--cpu", action="store_true", help="count processor time, not wall time")
    parser.add_argument("--write", action="store_true", help="put the rows in docs/speed.md")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    rows = []
    for case in chosen(options.words):
        outcome = measure(case.prepare(), clock=clock)
        ratio = f"{outcome.ratio:.{int(outcome.ratio < 10)}f}x"
        if outcome.ratio < case.target:
            ratio += f" (aim: {case.target:g}x)"
        rows.append([case.job, pages.duration(outcome.seconds), outcome.peer, ratio])
        print("{:66} {:>8}  {:30} {}".format(*rows[-1]), flush=True)
    if options.write:
        header = ["Job", "curvewise", "Fastest peer", "Ratio"]
        pages.write_table("ratios", header, rows, keep_others=bool(options.words))


main()
