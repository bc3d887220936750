"""Memory, growth with the data, and the time to import."""

import subprocess
import sys

import plinkglm as plg
from benchmarks import data
from benchmarks.fits import LARGE, MEDIUM, size
from benchmarks.harness import (
    Outcome,
    Table,
    best,
    duration,
    figure,
    megabytes,
    once,
    peak_bytes,
    verdict,
)

#: Ten times the data may cost this many times the time.
GROWTH = 12
#: Importing plinkglm may take this many times as long as importing statsmodels.
IMPORT = 1.2


def within(call, limit):
    times = []
    peak = peak_bytes(lambda: times.append(once(call).seconds))
    return Outcome([duration(*times), megabytes(peak), megabytes(limit), verdict(peak < limit)])


def from_arrays(shape, link):
    y, exog = data.fresh_arrays(*shape)
    return within(lambda: plg.PowerLinkGLM(y, exog, link).fit().bse, 2 * exog.nbytes)


def from_formula(shape, link):
    given, limit = data.binary(*shape), 2 * data.arrays(*shape)[1].nbytes
    return within(lambda: plg.PowerLinkGLM.from_formula(*given, link).fit().bse, limit)


def refined(shape):
    fit = plg.PowerLinkGLM(*data.arrays(*shape)).fit()
    return within(lambda: fit.refine(rng=1, progress=False).criteria(), 1e9)


memory = Table(
    "Memory",
    "The peak of Python objects and NumPy arrays on top of the input, by `tracemalloc`, which adds "
    "a little to these times. A fit's limit is twice the design matrix.",
    ["Time", "Peak memory", "Limit", "Result"],
)
memory.add(f"Logit, {size(LARGE)}", from_arrays, LARGE, "logit")
memory.add(f"Power logit, {size(LARGE)}", from_arrays, LARGE, "PL")
memory.add(f"Power cauchit, {size(LARGE)}", from_arrays, LARGE, "PC")
memory.add(f"Power logit from a formula, {size(LARGE)}", from_formula, LARGE, "PL")
memory.add("Power logit, 10,000,000 x 20", from_arrays, (10_000_000, 20), "PL")
memory.add(f"Refine and criteria, {size(MEDIUM)}", refined, MEDIUM)


def grow(prepare, count):
    """Time the call that ``prepare`` returns for ``count``, and for ten times as much."""
    calls = (prepare(n) for n in (count, 10 * count))
    small, large = (min(best(call).seconds for _ in range(3)) for call in calls)
    cells = [duration(small), duration(large), f"{figure(large / small)}x", f"{GROWTH}x"]
    return Outcome([*cells, verdict(large <= GROWTH * small)])


def glm(link):
    def prepare(rows):
        y, exog = data.fresh_arrays(rows, 20)
        return lambda: plg.PowerLinkGLM(y, exog, link).fit().bse

    return prepare


def posterior(rows):
    y, exog = data.arrays(rows, 5)
    return lambda: plg.PowerLinkGLM(y, exog).fit_bayes(rng=1, progress=False).params


def mixed(groups):
    given = data.grouped(groups)
    return lambda: plg.PowerLinkGLMM.from_formula(*given, "logit").fit().bse


def double(rows):
    given = data.continuous(rows)
    return lambda: plg.DoubleGLM.from_formula(*given, data.DISPERSION, family="gamma").fit().bse


growth = Table(
    "Growth",
    "The time for some data, and for ten times as much, each the best of at least three runs.",
    ["Time", "Ten times the data", "Growth", "Limit", "Result"],
)
growth.add(f"Logit, from {size(MEDIUM)}", grow, glm("logit"), MEDIUM[0])
growth.add(f"Logit, from {size(LARGE)}", grow, glm("logit"), LARGE[0])
growth.add(f"Power logit, from {size(MEDIUM)}", grow, glm("PL"), MEDIUM[0])
growth.add("Power logit's posterior, from 10,000 x 5", grow, posterior, 10_000)
growth.add("Mixed logit, from 10,000 groups", grow, mixed, 10_000)
growth.add("Gamma double GLM, from 100,000 rows", grow, double, 100_000)


def importing():
    def seconds(module):
        command = [sys.executable, "-c", f"import {module}"]
        return once(lambda: subprocess.run(command, check=True)).seconds

    runs = [(seconds("plinkglm"), seconds("statsmodels.api")) for _ in range(5)]
    ours, theirs = map(min, zip(*runs, strict=True))
    cells = [duration(ours), duration(theirs), f"{figure(ours / theirs)}x", f"{IMPORT}x"]
    return Outcome([*cells, verdict(ours <= IMPORT * theirs)])


start = Table(
    "Import",
    "The best of five new interpreters.",
    ["Time", "`import statsmodels.api`", "Share", "Limit", "Result"],
)
start.add("`import plinkglm`", importing)

TABLES = [memory, growth, start]
