"""Clocks, memory, peers and tables: what every suite is made of.

A suite is a module with a list ``TABLES``. Each row of a `Table` is a function that returns an
`Outcome`, most often through `race`.
"""

import importlib
import importlib.util
import re
import resource
import shutil
import subprocess
import tempfile
import time
import traceback
import tracemalloc
import warnings
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

#: The options of the command line.
settings = {"pattern": "", "quick": False, "cpu": False}
#: The target of any row with a peer that does the same work, unless the row has its own.
TWICE = 2
#: A call that takes longer is timed once. Others are repeated for about `_PATIENCE` seconds.
_SLOW, _PATIENCE = 3.0, 0.6


class Skipped(Exception):
    """A peer or a data set is missing."""


class _Absent(NamedTuple):
    package: str

    def __getattr__(self, _):
        raise Skipped(f"{self.package} is not installed")


def optional(module, needs=None):
    """Import a peer. If it or the package it ``needs`` is missing, using it raises `Skipped`."""
    package = needs or module.partition(".")[0]
    is_installed = importlib.util.find_spec(package) is not None
    return importlib.import_module(module) if is_installed else _Absent(package)


def scaled(count):
    """Return a large number of rows or draws, or what ``--quick`` leaves of it."""
    return max(count // 20, min(count, 1000)) if settings["quick"] else count


def now():
    """Return the wall time or, with ``--cpu``, the CPU time of this process and its children."""
    if not settings["cpu"]:
        return time.perf_counter()
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


class Timed(NamedTuple):
    """The time of a call, and what it returned."""

    seconds: float
    answer: Any


def once(call):
    """Time one call. One that keeps its own clock returns a `Timed` itself."""
    start = now()
    answer = call()
    return answer if isinstance(answer, Timed) else Timed(now() - start, answer)


def best(call):
    """Time a slow call once, and a quick one by the best of several runs."""
    start = now()
    first = once(call)
    times = [first.seconds]
    if now() - start < _SLOW:
        while len(times) < 2 or (now() - start < _PATIENCE and len(times) < 200):
            times.append(once(call).seconds)
    return Timed(min(times), first.answer)


def peak_bytes(call):
    """Return the most memory that a call holds at once, in Python objects and NumPy arrays."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def in_r(task, package, data, *arguments):
    """Time a task of ``peers.R``, which returns some numbers. Reading the data is not timed."""
    if shutil.which("Rscript") is None:
        raise Skipped("Rscript is not on the path")
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "data.csv", index=False)
        script = Path(__file__).with_name("peers.R")
        command = ["Rscript", script, task, package, path, *map(str, arguments)]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    if not output:
        raise Skipped(f"{package} is not installed")
    wall, cpu, *answer = map(float, output.split())
    return Timed(cpu if settings["cpu"] else wall, answer)


def figure(value):
    """Round to three digits, without an exponent."""
    return f"{value:,.0f}" if value >= 99.5 else f"{value:#.3g}"


def duration(seconds):
    return f"{figure(1000 * seconds)} ms" if seconds < 1 else f"{figure(seconds)} s"


def megabytes(count):
    return f"{count / 1e6:,.{int(count < 1e7)}f} MB"


class Outcome(NamedTuple):
    """The cells that follow a row's name, and any ratio that a geometric mean may use."""

    cells: list[str]
    ratio: float | None = None


def verdict(is_met):
    return "met" if is_met else "**missed**"


def judged(ratio, target):
    """Return the cells for a ratio, its target and whether that is met."""
    if ratio is None:
        return ["", "", ""]
    judgement = ["", ""] if target is None else [f"{target:g}x", verdict(ratio >= target)]
    return [f"{figure(ratio)}x", *judgement]


def excuse(error):
    """Say in a cell why something did not run, and print the traceback of a failure."""
    if isinstance(error, Skipped):
        return f"skipped: {error}"
    traceback.print_exception(error)
    return f"**failed**: {type(error).__name__}"


def run_peers(peers, measure):
    """Return the measurements of the peers that run, and a note on each of the others."""
    runs, notes = {}, []
    for name, call in peers.items():
        try:
            runs[name] = measure(call)
        except Exception as error:
            notes.append(f"{name} {excuse(error)}")
    return runs, notes


RACE = ["plinkglm", "Peak memory", "Peers", "Ratio", "Target", "Result", "Answers within"]


def race(ours, peers=None, *, target=TWICE, tolerance=1e-5):
    """Time a call beside its peers, and compare it with the fastest that gives the same answer.

    Every call returns numbers, of which a peer may give only the first few. They must agree to
    ``tolerance``, relative to their size or to 1. It is None if the peers only stand in for work
    that they cannot do.
    """
    memory, own = peak_bytes(ours), best(ours)
    runs, notes = run_peers(peers or {}, best)
    shown, rivals = [], []
    for name, run in sorted(runs.items(), key=lambda item: item[1].seconds):
        gap = None if tolerance is None else _gap(own.answer, run.answer)
        agrees = gap is None or gap <= tolerance
        shown.append(f"{name} {duration(run.seconds)}" + ("" if agrees else f" (off by {gap:.0e})"))
        rivals += [(run.seconds / own.seconds, gap)] * agrees
    ratio, gap = rivals[0] if rivals else (None, None)
    cells = [duration(own.seconds), megabytes(memory), "; ".join(shown + notes) or "none"]
    agreement = f"{gap:.0e}" if gap is not None else "stand-in" if rivals else ""
    return Outcome([*cells, *judged(ratio, target), agreement], ratio)


def _gap(ours, theirs):
    theirs = np.ravel(np.asarray(theirs, dtype=float))
    ours = np.ravel(np.asarray(ours, dtype=float))[: len(theirs)]
    return float((np.abs(ours - theirs) / np.maximum(np.abs(ours), 1)).max())


class Table:
    """Rows to measure, under a title.

    ``mean_target`` adds the geometric mean of the ratios, in the columns from "Ratio" onwards.
    """

    def __init__(self, title, note, columns=RACE, mean_target=None):
        self.title, self.note, self.columns, self.mean_target = title, note, columns, mean_target
        self.rows = {}

    def add(self, name, function, *arguments, **options):
        self.rows[name] = partial(function, *arguments, **options)

    def show(self):
        """Measure the rows that the command line selects, and print each as it finishes."""
        names = [name for name in self.rows if re.search(settings["pattern"], name)]
        if not names:
            return
        print(f"\n### {self.title}\n\n{self.note}\n")
        self._print(["Work", *self.columns])
        print("|---" * (len(self.columns) + 1) + "|")
        ratios = []
        for name in names:
            try:
                with warnings.catch_warnings(action="ignore"):
                    outcome = self.rows[name]()
            except Exception as error:
                outcome = Outcome([excuse(error)])
            self._print([name, *outcome.cells])
            ratios += [outcome.ratio] if outcome.ratio else []
        if self.mean_target and ratios:
            blanks = [""] * self.columns.index("Ratio")
            mean = judged(geometric_mean(ratios), self.mean_target)
            self._print([f"Geometric mean of {len(ratios)}", *blanks, *mean])

    def _print(self, cells):
        cells = cells + [""] * (len(self.columns) + 1 - len(cells))
        print("|", " | ".join(cells), "|", flush=True)
