"""The same calls give the same bits on every backend, also when a worker dies."""

import os
import signal

import joblib
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import plinkglm as plg


def everything(checkpoint, before_each=lambda: None):
    """Run each kind of parallel call. The functions are local, as in a notebook."""

    def squash(x):
        return np.tanh(x)

    def generate(rng, n=200):
        before_each()
        x = rng.normal(size=n)
        return pd.DataFrame({"x": x, "w": rng.random(n), "y": rng.logistic(size=n) < 2 * x - 1})

    def fit(data):
        return plg.PowerLinkGLM.from_formula("y ~ x", data, "logit").fit()

    study = plg.studies.run_study(generate, fit, 12, rng=1, checkpoint=checkpoint)
    data = generate(np.random.default_rng(1))
    links = plg.compare_links("y ~ squash(x)", data, ["L", "PL", "PG"], cv=2, rng=1)
    bayes = plg.compare_links("y ~ squash(x)", data, "N", "bayes", rng=1, ess=200)
    path = plg.stepwise("y ~ squash(x) + w", data, link="logit").path
    return [study.results, links, links.best.predict(data.head()).to_frame(), bayes, path]


@pytest.fixture(scope="module")
def expected():
    return everything(None)


def assert_identical(found, expected):
    for pair in zip(found, expected, strict=True):
        assert_frame_equal(*pair, check_exact=True)


@pytest.mark.parametrize(("backend", "n_jobs"), [("loky", 2), ("threading", 3)])
def test_results_do_not_depend_on_the_backend(backend, n_jobs, expected, tmp_path):
    # The low limit has loky pass these arrays as it does large ones: in read-only shared memory.
    with joblib.parallel_config(backend, n_jobs=n_jobs, max_nbytes=100):
        assert_identical(everything(tmp_path / "study.db"), expected)


def test_a_dask_cluster_gives_the_same_results_though_a_worker_is_killed(expected, tmp_path):
    distributed = pytest.importorskip("distributed")
    parent, calls, victim = os.getpid(), tmp_path / "calls", tmp_path / "victim"

    def die_once_in_mid_run():
        with calls.open("ab") as log:
            log.write(b".")
        if os.getpid() != parent and calls.stat().st_size > 5:
            try:
                victim.symlink_to(str(os.getpid()))  # Only one worker can make it.
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    options |= {"dashboard_address": "127.0.0.1:0", "local_directory": str(tmp_path)}
    options |= {"worker_dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        workers = client.run(os.getpid).values()
        with joblib.parallel_config("dask"):
            found = everything(tmp_path / "study.db", die_once_in_mid_run)
    assert int(victim.readlink().name) in workers
    assert_identical(found, expected)
