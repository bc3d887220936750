"""Time ``compare_links`` against Stan, and the metrics against scikit-learn, on one core.

Run ``python benchmarks/selection.py``. The links need ``shill_bidding.csv`` in the folder that
``PLINKGLM_DATA`` names, and CmdStan as ``stan.py`` describes; whatever is missing is skipped. Stan
fits one link, the power cauchit, as in ``posterior.py``. A ratio above 1 meets its target.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import importlib.util
import timeit
from statistics import median

import numpy as np
import posterior
import stan

import plinkglm as plg

SHILL = posterior.CASES["shill"]


def seconds(function, repeats):
    return median(timeit.repeat(function, number=1, repeat=repeats))


def show(task, ours, target, peer):
    """Print a row. ``peer`` is the target's time, or the reason why there is none."""
    cells = (
        [f"skipped: {peer}", ""]
        if isinstance(peer, str)
        else [f"{peer:.3f} s", f"{peer / ours:.1f}x"]
    )
    print("|", " | ".join([task, f"{ours:.3f} s", target, *cells]), "|", flush=True)


def links():
    try:
        data = SHILL.load()
    except FileNotFoundError:
        print("| 16 links | skipped: no shill_bidding.csv | | | |")
        return
    model = plg.PowerLinkGLM.from_formula(SHILL.formula, data, SHILL.link)
    absent = stan.missing()
    one_fit = absent or posterior.time_stan(SHILL, model, seed=1).seconds
    cases = [("ml", 5, "a tenth of one Stan fit", 0.1), ("bayes", 3, "two Stan fits", 2)]
    for method, repeats, target, share in cases:

        def run(method=method):
            table = plg.compare_links(SHILL.formula, data, method=method, rng=1, progress=False)
            if not table["converged"].all():
                raise SystemExit(f"Some links failed:\n{table[['converged', 'error']]}")

        task = f'16 links on shill bidding, `method="{method}"`'
        show(task, seconds(run, repeats), target, absent or share * one_fit)


def metrics():
    rng = np.random.default_rng(0)
    for rate in (0.02, 0.5):
        p = rng.beta(1, 1 / rate - 1, size=1_000_000)
        y = rng.binomial(1, p)
        ours = seconds(lambda y=y, p=p: plg.metrics.classification_metrics(y, p), 7)
        peer = "scikit-learn is not installed"
        if importlib.util.find_spec("sklearn"):
            from sklearn.metrics import roc_auc_score

            peer = seconds(lambda y=y, p=p: roc_auc_score(y, p), 7)
        task = f"All metrics with the best threshold, 1,000,000 rows, {rate:.0%} events"
        show(task, ours, "`roc_auc_score` alone", peer)


if __name__ == "__main__":
    print("| Task | plinkglm | Target | Its time | Ratio |\n|---|---|---|---|---|")
    links()
    metrics()
