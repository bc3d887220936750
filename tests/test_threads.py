import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import plinkglm as plg
from plinkglm.parallel import run_tasks
from plinkglm.threads import blas_threads_for, in_shares
from tests.test_parallel import blas_threads


def threads_used(_=None):
    def identify(_):
        time.sleep(0.02)  # Otherwise one thread can finish every share.
        return threading.get_ident()

    with blas_threads_for(10**5, 20):
        return len(set(in_shares(identify, range(100))))


def test_a_fit_takes_the_threads_of_blas_and_one_inside_a_task():
    with threadpool_limits(1):
        assert threads_used() == 1
    with threadpool_limits(2):
        assert {threads_used()} == blas_threads()
        assert run_tasks(threads_used, [0]) == [1]


@pytest.mark.parametrize("method", ["fit", "fit_bayes"])
def test_results_do_not_depend_on_the_number_of_threads(method):
    rng, rows = np.random.default_rng(0), 150_000 if method == "fit" else 3000
    exog = np.column_stack([np.ones(rows), rng.normal(size=(rows, 19))])
    endog = rng.random(rows) < plg.links.PowerLogit(2).inverse(exog[:, 1] - exog[:, 2])
    options = {"rng": 1, "ess": 400} if method == "fit_bayes" else {}
    found = []
    for count in (1, 2):
        with threadpool_limits(count):
            fit = getattr(plg.PowerLinkGLM(endog, exog), method)(**options)
        with threadpool_limits(1):
            found.append([fit.params, fit.bse])
    assert_array_equal(*found)


@pytest.mark.parametrize(("rows", "method"), [(26_000, "fit"), (1500, "fit_bayes")])
def test_nor_do_those_of_a_mixed_model(rows, method):
    rng, group = np.random.default_rng(0), np.arange(rows) // 5
    exog = np.column_stack([np.ones(rows), rng.normal(size=rows)])
    endog = rng.logistic(size=rows) < exog[:, 1] + rng.normal(size=rows)[group]
    options = {"rng": 1, "progress": False} if method == "fit_bayes" else {}
    found = []
    for count in (1, 2):
        with threadpool_limits(count):
            fit = getattr(plg.PowerLinkGLMM(endog, exog, group, link="logit"), method)(**options)
            found.append(np.append(fit.params, fit.random_effects))
    assert_array_equal(*found)


def test_overlapping_fits_hold_blas_to_one_thread_until_the_last_ends():
    with threadpool_limits(2):
        usual = blas_threads()
        first, second = blas_threads_for(10**5, 20), blas_threads_for(10**5, 20)
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert blas_threads() == {1}
        assert blas_threads() == usual
        with blas_threads_for(10**5, 500):
            assert blas_threads() == usual
