"""Compare ``PowerLinkGLM.fit_bayes()`` with Stan's NUTS, in effective draws per second on one core.

Run ``python benchmarks/posterior.py [CASE ...]``. It needs CmdStan as ``stan.py`` describes, and
for some cases the data files in the folder that ``PLINKGLM_DATA`` names; whatever is missing is
skipped. plinkglm's time runs from a DataFrame to the posterior. Stan is given the same priors and
working coordinates, and a row for each trial. Each sampler is judged by its run of median speed.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd
import stan
from scipy import special

import plinkglm as plg

BASELINES = {"PL": 1, "PN": 2, "PC": 3}


class Case(NamedTuple):
    load: Callable[[], pd.DataFrame]
    formula: str
    link: str
    stan_runs: int = 1
    is_real: bool = True


def external(name):
    return lambda: pd.read_csv(Path(os.environ.get("PLINKGLM_DATA", "")) / f"{name}.csv")


def simulated(rows=2000, columns=49):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    probability = special.expit(data.to_numpy() @ rng.normal(0, 0.3, columns) - 0.5) ** 2
    return data.assign(y=rng.binomial(1, probability))


CASES = {
    "beetles": Case(plg.datasets.load_beetles, "killed + survived ~ logdose", "PL", 3),
    "shill": Case(
        external("shill_bidding"),
        "Class ~ Bidder_Tendency + Successive_Outbidding + Winning_Ratio + Auction_Duration",
        "PC",
    ),
    "wine": Case(
        external("wine"),
        "y ~ fixacidity + volaacidity + ressugar + chlorides + freesulfdioxid + density + pH"
        " + sulphates + alcohol",
        "PN",
    ),
    "contraception": Case(
        external("contraception"), "use ~ age + I(age**2) + urban + C(livch)", "PL"
    ),
    "toenail": Case(plg.datasets.load_toenail, "severe ~ treatment * time", "PN"),
    "wide": Case(simulated, "y ~ " + " + ".join(f"x{j}" for j in range(49)), "PL", is_real=False),
}


def time_plinkglm(case, data, seed):
    start = time.perf_counter()
    model = plg.PowerLinkGLM.from_formula(case.formula, data, link=case.link)
    posterior = model.fit_bayes(rng=seed, progress=False)
    seconds = time.perf_counter() - start
    draws = posterior.draws[model.param_names]
    return stan.Timing(seconds, draws.to_numpy().reshape(*draws.index.levshape, -1))


def time_stan(case, model, seed):
    rows, whitening = model.likelihood.rows, model.regression.whitening
    events, nonevents = (
        np.repeat(rows.exog, counts.astype(int), axis=0)
        for counts in (rows.response, rows.sizes - rows.response)
    )
    data = {
        "baseline": BASELINES[case.link],
        "p": len(whitening),
        "n_events": len(events),
        "n_nonevents": len(nonevents),
        "events": events,
        "nonevents": nonevents,
        "whiten": whitening.matrix,
        "prior_scale": np.where(whitening.is_binary, 5 * whitening.scale, 2.5),
    }
    return stan.sample("power_link", data, ["beta", "log_alpha"], seed=seed)


def compare(case):
    """Return a case's cells in the table, and its ratio unless it is skipped."""
    try:
        data = case.load()
    except FileNotFoundError as error:
        return ["", case.link, f"skipped: no {Path(error.filename).name}", "", "", ""], None
    model = plg.PowerLinkGLM.from_formula(case.formula, data, link=case.link)
    size = f"{int(model.likelihood.rows.sizes.sum()):,} x {model.exog.shape[1]}"
    own = stan.median([time_plinkglm(case, data, seed) for seed in range(5)])
    cells = [size, case.link, f"{own.rate:,.0f} ({own.seconds:.3f} s)"]
    if reason := stan.missing():
        return [*cells, f"skipped: {reason}", "", ""], None
    peer = stan.median([time_stan(case, model, seed + 1) for seed in range(case.stan_runs)])
    ratio = own.rate / peer.rate
    cells += [f"{peer.rate:,.0f} ({peer.seconds:.2f} s)", f"{ratio:.1f}x"]
    return [*cells, f"{own.gap(peer):.2f} sd"], ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; all by default")
    names = parser.parse_args().cases or list(CASES)
    if unknown := sorted(set(names) - set(CASES)):
        parser.error(f"unknown cases {unknown}; choose from {', '.join(CASES)}")
    print("| Case | Trials x coefficients | Link | plinkglm, ESS/s | Stan | Ratio | Means within |")
    print("|---|---|---|---|---|---|---|")
    ratios = []
    for name in names:
        cells, ratio = compare(CASES[name])
        print("|", " | ".join([name, *cells]), "|", flush=True)
        if ratio and CASES[name].is_real:
            ratios.append(ratio)
    if ratios:
        print(f"\nGeometric mean over {len(ratios)} real data sets: {geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()
