"""Time plinkglm beside its fastest peers, and print the results as Markdown tables.

A ratio is the fastest peer's time over plinkglm's, so that more is better. Some rows read data from
the folder that PLINKGLM_DATA names; benchmarks/requirements.txt lists the peers. A row or a peer
that lacks something is skipped.
"""

import argparse
import importlib
import multiprocessing
import os

from benchmarks import machine

SUITES = ["fits", "operations", "scaling", "glm_posteriors", "mixed_posteriors", "cores"]
_THREADS = ["OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON"]


def run_suite(name, options):
    """Run a suite. NumPy is imported only here, once the number of threads has been set."""
    if name != "cores":
        os.environ.update({f"{library}_NUM_THREADS": "1" for library in _THREADS})
        os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
        os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    harness = importlib.import_module("benchmarks.harness")
    harness.settings.update(options)
    for table in importlib.import_module(f"benchmarks.{name}").TABLES:
        table.show()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"any of {', '.join(SUITES)}")
    parser.add_argument("-k", dest="pattern", default="", help="only rows that match this regex")
    parser.add_argument(
        "--quick", action="store_true", help="try the rows on a twentieth of the work"
    )
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    options = vars(parser.parse_args())
    suites = options.pop("suites") or SUITES
    if unknown := sorted(set(suites) - set(SUITES)):
        parser.error(f"unknown suites {unknown}; choose from {', '.join(SUITES)}")

    print(machine.describe(), flush=True)
    for name in suites:
        # A process of its own sets its threads, returns its memory, and may crash alone.
        process = multiprocessing.get_context("spawn").Process(
            target=run_suite, args=(name, options)
        )
        process.start()
        process.join()
        if process.exitcode:
            print(f"\nThe suite {name} ended with exit code {process.exitcode}.", flush=True)
