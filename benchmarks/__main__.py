"""Run every case in `cases/`, or those whose module or job contains one of the given words."""

import argparse
import importlib
import pkgutil
import time

from benchmarks import cases
from benchmarks.harness import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--cpu", action="store_true", help="count processor time, not wall time")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    names = [module.name for module in pkgutil.iter_modules(cases.__path__)]
    modules = [word for word in options.words if word in names]
    words = [word for word in options.words if word not in names]
    for name in modules or names:
        for case in importlib.import_module(f"benchmarks.cases.{name}").CASES:
            if not words or any(word in case.job for word in words):
                outcome = measure(case.prepare(), clock=clock)
                print(
                    f"{case.job:62} {outcome.seconds * 1e3:10.3f} ms {outcome.ratio:7.1f}x "
                    f"{outcome.peer} (target {case.target:g}x)",
                    flush=True,
                )


main()
