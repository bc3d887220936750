"""Measure how much faster a simulation study runs on two workers than on one.

Run ``python benchmarks/studies.py [REPLICATIONS]`` with two idle cores. Each replication fits a
power logit to 2,000 rows, and records its parameters, alpha's profile interval and the average
marginal effects. Starting the workers, with a short study, is timed apart as the warm-up.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import importlib.util
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import joblib
import pandas as pd

import plinkglm as plg
from plinkglm import studies

TARGET = 1.7
#: Replications before the clock starts: enough for every worker to have imported the package.
WARM_UP = 100


def generate(rng):
    data = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["x", "z"])
    return data.assign(y=rng.binomial(1, plg.links.PowerLogit(3).inverse(data @ [1.2, -0.9])))


def fit(data):
    return plg.PowerLinkGLM.from_formula("y ~ x + z", data, "power_logit").fit()


def timed(replications, checkpoint=False):
    """Return a study's seconds and its results."""
    estimands = [studies.parameters, studies.shape, studies.marginal_effects]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "study.db" if checkpoint else None
        start = time.perf_counter()
        study = studies.run_study(
            generate, fit, replications, estimands=estimands, rng=1, checkpoint=path, progress=False
        )
        return time.perf_counter() - start, study.results


@contextmanager
def dask_cluster():
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster), joblib.parallel_config("dask"):
        yield


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("replications", nargs="?", type=int, default=1000)
    replications = parser.parse_args().replications
    print(f"| Workers | Warm-up | Replications/s | Ratio (target {TARGET}x) | Same results |")
    print("|---|---|---|---|---|")
    timed(WARM_UP)
    alone, expected = timed(replications)
    print(f"| 1 | | {replications / alone:.1f} | | |", flush=True)
    for name, backend, checkpoint in [
        ("2", lambda: joblib.parallel_config(n_jobs=2), False),
        ("2, with a checkpoint", lambda: joblib.parallel_config(n_jobs=2), True),
        ("2 on Dask", dask_cluster, False),
    ]:
        if backend is dask_cluster and not importlib.util.find_spec("distributed"):
            print(f"| {name} | skipped: Dask is not installed | | | |")
            continue
        start = time.perf_counter()
        with backend():
            timed(WARM_UP)
            ready = time.perf_counter() - start
            seconds, results = timed(replications, checkpoint)
        cells = [name, f"{ready:.1f} s", f"{replications / seconds:.1f}", f"{alone / seconds:.2f}x"]
        print(
            "|",
            " | ".join(cells),
            "|",
            "yes" if results.equals(expected) else "NO",
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main()
