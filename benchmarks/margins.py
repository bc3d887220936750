"""Time average marginal effects with their errors on one core, against statsmodels' Logit.

Run ``python benchmarks/margins.py [rows]``; the default is 1,000,000 rows of 20 covariates. Only
``get_margeff().summary_frame()`` is timed, not the fits. statsmodels has no power link, so its
logit stands in for one.
"""

import sys
import time

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import special
from threadpoolctl import threadpool_limits

import plinkglm as plg

NAMES = [f"x{place}" for place in range(1, 21)]
FORMULA = "y ~ " + " + ".join(NAMES)


def simulated(n):
    """Return 15 normal covariates, 5 dummies, and rare events from a power logit."""
    rng = np.random.default_rng(0)
    exog = np.hstack([rng.normal(size=(n, 15)), rng.random((n, 5)) < 0.3])
    p = special.expit(exog @ np.linspace(-0.8, 0.8, 20) - 6) ** 0.5
    return pd.DataFrame(exog, columns=NAMES).assign(y=(rng.random(n) < p).astype(float))


def timed(fit, options, repeats):
    """Return the best time, and the effects and their errors."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        table = fit.get_margeff(**options).summary_frame()
        times.append(time.perf_counter() - start)
    return min(times), table.to_numpy()[:, :2]


def main(n=1_000_000):
    data = simulated(n)
    y, exog = data["y"].to_numpy(), sm.add_constant(data[NAMES].to_numpy())
    inputs = {
        "Arrays": (lambda link: plg.PowerLinkGLM(y, exog, link), lambda: sm.Logit(y, exog)),
        "Formula": (
            lambda link: plg.PowerLinkGLM.from_formula(FORMULA, data, link),
            lambda: sm.Logit.from_formula(FORMULA, data),
        ),
    }
    cases = {"slopes": {}, "elasticities": {"method": "eyex"}, "dummy=True": {"dummy": True}}
    print(f"| {n:,} x {len(NAMES)} | Link | plinkglm | statsmodels | Ratio | Agreement |")
    print("|---|---|---|---|---|---|")
    for source, (ours, theirs) in inputs.items():
        fits = {link: ours(link).fit() for link in ("logit", "power_logit")}
        peer = theirs().fit(disp=0)
        for case, options in cases.items():
            peer_seconds, expected = timed(peer, options, 1)
            for link, fit in fits.items():
                seconds, found = timed(fit, options, 3)
                gap = f"{np.abs(found / expected - 1).max():.0e}" if link == "logit" else ""
                cells = [f"{source}, {case}", link, f"{seconds:.3f} s", f"{peer_seconds:.2f} s"]
                print(
                    "|",
                    " | ".join([*cells, f"{peer_seconds / seconds:.0f}x", gap]),
                    "|",
                    flush=True,
                )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*map(int, sys.argv[1:]))
