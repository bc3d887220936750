"""Time PowerLinkGLMM on one core: its posterior against Stan, and its fit against R's lme4.

Run ``python benchmarks/mixed.py [case ...]``; ``--help`` lists the cases. It needs ``Rscript`` with
lme4 on the path, CmdStan as ``stan.py`` describes, and the Madras and contraception data in the
folder that ``PLINKGLM_DATA`` names. Whatever is missing is skipped. Times of plinkglm start from a
DataFrame, and those of its posterior include drawing every group's effects.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import multiprocessing
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import stan

import plinkglm as plg

#: The data, formula and link of each posterior.
POSTERIORS = {
    "madras-pl": ("madras", "resp ~ gender + month + (1 | id)", "PL"),
    "madras-pn": ("madras", "resp ~ gender + month + (1 | id)", "PN"),
    "toenail": ("toenail", "severe ~ treatment * time + (1 | patient)", "PL"),
    "simulated": ("simulated", "y ~ x1 + x2 + x3 + time + (1 | id)", "PL"),
    "madras-slope": ("madras", "resp ~ gender + month + (1 + month | id)", "PL"),
    "contraception-slope": ("contraception", "use ~ age + urban + (1 + urban | district)", "PL"),
}
FITS = ["lme4", "growth"]
FORMULA = POSTERIORS["simulated"][1]


def simulated(groups):
    """Return ten visits to each subject, from a logit with a standard normal intercept."""
    rng, rows = np.random.default_rng(0), 10 * groups
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x1", "x2", "x3"])
    data["time"], data["id"] = np.arange(rows) % 10, np.arange(rows) // 10
    eta = -0.5 + data.to_numpy()[:, :4] @ [0.5, -0.3, 0.2, -0.15]
    eta += rng.normal(size=groups)[data["id"]]
    return data.assign(y=(rng.logistic(size=rows) < eta).astype(int))


def load(name):
    """Return a data set, or None if it is an external one that is not there."""
    if name == "simulated":
        return simulated(250)
    if name == "toenail":
        return plg.datasets.load_toenail()
    path = Path(os.environ.get("PLINKGLM_DATA", "")) / f"{name}.csv"
    return pd.read_csv(path) if path.is_file() else None


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def head(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def stan_posterior(model, **options):
    rows, whitening = model.inputs.rows, model.regression.fixed.whitening
    q = rows.exog_re.shape[1]
    data = {
        "probit": int(model.link.name == "power_probit"),
        "p": len(whitening),
        "q": q,
        "n_groups": model.n_groups,
        "whiten": whitening.matrix,
        "prior_scale": np.where(whitening.is_binary, 5 * whitening.scale, 2.5),
        "spread": [1.0, rows.exog_re[:, -1].std()][:q],
    }
    for name, side in {"events": rows.endog == 1, "nonevents": rows.endog == 0}.items():
        data |= {name: rows.exog[side], f"n_{name}": int(side.sum())}
        data |= {f"{name}_group": rows.groups[side] + 1, f"{name}_z": rows.exog_re[side, -1]}
    variables = ["beta", "log_alpha", "sigma", "correlation"][: 2 + q]
    return stan.sample("power_link_mixed", data, variables, metric="diag_e", **options)


def our_posterior(data, formula, link, seed):
    """Return the timing of a whole call, and the seconds before the effects were drawn."""
    start = time.perf_counter()
    model = plg.PowerLinkGLMM.from_formula(formula, data, link)
    posterior = model.fit_bayes(rng=seed, progress=False)
    sampling = time.perf_counter() - start
    posterior.random_effects  # noqa: B018
    seconds, draws = time.perf_counter() - start, posterior.draws[model.param_names]
    return stan.Timing(seconds, draws.to_numpy().reshape(*draws.index.levshape, -1)), sampling


def compare_posteriors(cases):
    head(
        "Posterior", "Seconds", "ESS/s", "Stan's ESS/s", "Ratio", "Without effects", "Means within"
    )
    ratios = []
    for case in cases:
        name, formula, link = POSTERIORS[case]
        if (data := load(name)) is None:
            row(case, f"skipped: {name}.csv is not in PLINKGLM_DATA", *[""] * 5)
            continue
        runs = [our_posterior(data, formula, link, seed) for seed in (1, 2, 3)]
        own, sampling = sorted(runs, key=lambda run: run[0].rate)[1]
        cells = case, f"{own.seconds:.2f}", f"{own.rate:,.0f}"
        if reason := stan.missing():
            row(*cells, f"skipped: {reason}", *[""] * 3)
            continue
        peer = stan_posterior(plg.PowerLinkGLMM.from_formula(formula, data, link))
        pair = own.rate / peer.rate, own.ess / sampling / peer.rate
        ratios += [pair] * ("slope" not in case)
        row(*cells, f"{peer.rate:,.0f}", *map("{:.1f}x".format, pair), f"{own.gap(peer):.2f} sd")
    if ratios:
        means = np.exp(np.log(ratios).mean(axis=0))
        row("Random intercepts, geometric mean", *[""] * 3, *map("{:.1f}x".format, means), "")


def print_reference(case):
    """Print the moments of a long run of Stan, as the tests hold them."""
    name, formula, link = POSTERIORS[case]
    model = plg.PowerLinkGLMM.from_formula(formula, load(name), link)
    run = stan_posterior(model, iter_sampling=6000, adapt_delta=0.95)
    moments = {"mean": run.draws.mean(axis=(0, 1)), "sd": run.draws.std(axis=(0, 1))}
    print(f"{case}: smallest ESS {run.ess:.0f}\n{pd.DataFrame(moments, model.param_names)}")


def megabytes(usage):
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def timed_fit(groups, link):
    """Return the seconds, the process's peak and the fit's share of it in MB, and the maximum."""
    warnings.simplefilter("ignore", plg.BoundaryWarning)
    data = simulated(groups)
    before, start = megabytes(resource.getrusage(resource.RUSAGE_SELF)), time.perf_counter()
    fit = plg.PowerLinkGLMM.from_formula(FORMULA, data, link).fit()
    fit.bse  # noqa: B018
    seconds, peak = time.perf_counter() - start, megabytes(resource.getrusage(resource.RUSAGE_SELF))
    return seconds, peak, peak - before, [fit.llf, fit.params["sd(id)"], *fit.fe_params]


def our_fit(groups, link="logit"):
    """Run `timed_fit` in a new process, whose peak memory is then its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(timed_fit, groups, link).result()


def lme4_missing():
    """Return the reason why lme4 cannot run, or None if it can."""
    if shutil.which("Rscript") is None:
        return "Rscript is not on the path"
    found = subprocess.run(["Rscript", "-e", "library(lme4)"], capture_output=True, check=False)
    return "lme4 is not installed" if found.returncode else None


def lme4_fit(path, known):
    """Return lme4's nodes, seconds, log likelihood and peak memory in MB."""
    command = ["Rscript", Path(__file__).with_suffix(".R"), path, FORMULA, *map(str, known)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        return *map(float, output.split()), megabytes(os.wait4(process.pid, 0)[2])


def compare_fits():
    head(
        "Fit of 100,000 rows in 10,000 groups", "Seconds", "Peak MB", "llf", "lme4's time over ours"
    )
    ours = {"logit": our_fit(10_000), "power logit, alpha estimated": our_fit(10_000, "PL")}
    reason, peers = lme4_missing(), []
    if not reason:
        with tempfile.TemporaryDirectory() as folder:
            simulated(10_000).to_csv(path := Path(folder) / "data.csv", index=False)
            peers = [lme4_fit(path, known) for known in (ours["logit"][3], [])]
    for name, (seconds, peak, _, (llf, *_)) in ours.items():
        ratio = f"{peers[0][1] / seconds:.1f}x" if peers else f"skipped: {reason}"
        row(f"plinkglm, {name}", f"{seconds:.2f}", f"{peak:.0f}", f"{llf:.4f}", ratio)
    for nodes, seconds, llf, peak in peers:
        rule = f"{nodes:.0f} nodes, for equal accuracy" if nodes > 1 else "Laplace (its default)"
        row(f"lme4, logit, {rule}", f"{seconds:.2f}", f"{peak:.0f}", f"{llf:.4f}", "")


def show_growth():
    head("Logit, rows", "Groups", "Seconds", "Growth", "MB above the input", "Growth")
    runs = {groups: our_fit(groups) for groups in (10_000, 100_000)}
    first_seconds, _, first_memory, _ = runs[10_000]
    for groups, (seconds, _, memory, _) in runs.items():
        size, times = (f"{10 * groups:,}", f"{groups:,}"), f"{seconds / first_seconds:.1f}x"
        row(*size, f"{seconds:.2f}", times, f"{memory:.0f}", f"{memory / first_memory:.1f}x")


def main():
    known = [*POSTERIORS, *FITS]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cases", nargs="*", metavar="case", help=f"any of {', '.join(known)}")
    parser.add_argument("--reference", choices=POSTERIORS, help="print a long run of Stan instead")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(known):
        parser.error(f"unknown cases {sorted(unknown)}; choose from {known}")
    if arguments.reference:
        print_reference(arguments.reference)
        return
    cases = arguments.cases or known
    if posteriors := [case for case in cases if case in POSTERIORS]:
        compare_posteriors(posteriors)
    if "lme4" in cases:
        compare_fits()
    if "growth" in cases:
        show_growth()


if __name__ == "__main__":
    main()
