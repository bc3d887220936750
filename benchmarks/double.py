"""Time DoubleGLM on one core: its fit against R's gamlss, and its posterior against Stan.

Run ``python benchmarks/double.py``. It needs ``Rscript`` with gamlss on the path, and CmdStan as
``stan.py`` describes; a peer that is missing is skipped. Times of plinkglm start from a DataFrame.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import stan

import plinkglm as plg

CPUS = plg.datasets.load_cpus(), "perf ~ syct + mmin + mmax + cach", "~ mmax + chmax"


def simulated(n):
    """Return gamma responses whose mean has five covariates and whose dispersion has two."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 5)), columns=["x1", "x2", "x3", "x4", "x5"])
    mean = np.exp(1 + data.to_numpy() @ [0.5, -0.3, 0.2, 0.1, 0.0])
    shape = np.exp(1 - 0.5 * data["x1"] + 0.3 * data["x2"])
    return data.assign(y=rng.gamma(shape, mean / shape)), "y ~ x1 + x2 + x3 + x4 + x5", "~ x1 + x2"


def model(data, formula, dispersion):
    return plg.DoubleGLM.from_formula(formula, data, dispersion, family="gamma")


def gamlss_missing():
    """Return the reason why gamlss cannot run, or None if it can."""
    if shutil.which("Rscript") is None:
        return "Rscript is not on the path"
    found = subprocess.run(["Rscript", "-e", "library(gamlss)"], capture_output=True, check=False)
    return "gamlss is not installed" if found.returncode else None


def compare_fit(case, repeats):
    """Return the cells that compare the best of some fits by each program."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        fit = model(*case).fit()
        times.append(time.perf_counter() - start)
    ours = f"{min(times):.4f} s"
    if reason := gamlss_missing():
        return ours, f"skipped: {reason}", "", ""
    data, *formulas = case
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "data.csv", index=False)
        command = ["Rscript", Path(__file__).with_suffix(".R"), path, *formulas, str(repeats)]
        seconds, llf = map(float, subprocess.check_output(command, text=True).split())
    agreement = f"llf {fit.llf - llf:+.1e}"
    return ours, f"{seconds:.4f} s", f"{seconds / min(times):.1f}x", agreement


def stan_posterior(case, **options):
    built = model(*case)
    x, z = built.exog, built.inputs.rows.exog_scale
    data = {"n": len(x), "p": x.shape[1], "q": z.shape[1], "y": built.endog, "x": x, "z": z}
    return stan.sample("double_gamma", data, ["beta", "gamma"], **options)


def compare_posterior(case, seeds):
    """Return the cells that compare the samplers, each by its run of median speed."""

    def ours(seed):
        start = time.perf_counter()
        posterior = model(*case).fit_bayes(rng=seed, progress=False)
        seconds = time.perf_counter() - start
        draws = posterior.draws
        return stan.Timing(seconds, draws.to_numpy().reshape(*draws.index.levshape, -1))

    def median(runs):
        return sorted(runs, key=lambda run: run.rate)[len(runs) // 2]

    own = median([ours(seed) for seed in seeds])
    if reason := stan.missing():
        return f"{own.rate:,.0f} ESS/s", f"skipped: {reason}", "", ""
    peer = median([stan_posterior(case, seed=seed) for seed in seeds])
    rates = (f"{run.rate:,.0f} ESS/s" for run in (own, peer))
    return *rates, f"{own.rate / peer.rate:.1f}x", f"means within {own.gap(peer):.2f} sd"


def main():
    cases = [
        ("Gamma fit, 100,000 rows", "gamlss", compare_fit, simulated(100_000), 3),
        ("Gamma fit, CPU data", "gamlss", compare_fit, CPUS, 10),
        ("Gamma posterior, CPU data", "Stan", compare_posterior, CPUS, [1, 2, 3]),
        ("Gamma posterior, 2,000 rows", "Stan", compare_posterior, simulated(2000), [1]),
    ]
    print("| Case | Peer | plinkglm | Peer's | Ratio | Agreement |")
    print("|---|---|---|---|---|---|")
    for name, peer, compare, *arguments in cases:
        print("|", " | ".join([name, peer, *compare(*arguments)]), "|", flush=True)


if __name__ == "__main__":
    main()
