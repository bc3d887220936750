import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from plinkglm.parallel import named_seed, progress_bar, run_tasks, spawn_seeds


def draw(seed):
    return np.random.default_rng(seed).random()


def blas_threads(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_results_are_in_order_on_any_backend(backend):
    with joblib.parallel_config(backend, n_jobs=2):
        assert run_tasks(abs, range(0, -9, -1)) == list(range(9))


def test_tasks_run_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "n_workers": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with distributed.Client(protocol="tcp://", **options), joblib.parallel_config("dask"):
        statuses = run_tasks(lambda _: distributed.get_worker().status.name, range(3))
    assert statuses == ["running"] * 3


def test_blas_has_one_thread_inside_tasks_only():
    with threadpool_limits(2, "blas"), joblib.parallel_config("threading", n_jobs=2):
        before = blas_threads()
        assert all(threads <= {1} for threads in run_tasks(blas_threads, range(6)))
        assert blas_threads() == before


def test_seeds_are_reproducible_and_distinct():
    root = np.random.SeedSequence(1)
    draws = run_tasks(draw, spawn_seeds(root, 5))
    assert len(set(draws)) == 5
    assert [draw(seed) for seed in spawn_seeds(root, 3)] == draws[:3]
    assert draw(spawn_seeds(2, 1)[0]) not in draws


@pytest.mark.parametrize("progress", [True, False, None])
def test_a_short_run_shows_a_bar_only_on_request(progress, capsys):
    run_tasks(abs, range(3), progress=progress, description="Fitting")
    shown = capsys.readouterr().err
    assert ("Fitting: 100%" in shown and "3/3" in shown) if progress else not shown


def test_results_are_handed_over_as_they_arrive_and_returned_in_order():
    arrived = []
    with joblib.parallel_config("threading", n_jobs=2):
        assert run_tasks(abs, range(0, -9, -1), on_result=arrived.append) == list(range(9))
    assert sorted(arrived) == list(range(9))


def test_a_named_seed_depends_on_its_root_and_its_names_alone():
    first, second = spawn_seeds(1, 2)
    names = [("a", 1), ("a", 2), ("a1",), ("a", 1)]
    draws = [draw(named_seed(root, *each)) for root in (first, second) for each in names]
    assert len(set(draws)) == 6
    assert draws[0] == draws[3]


def test_a_task_shows_no_bar_of_its_own():
    assert run_tasks(lambda _: progress_bar(1, "", None).disable, [0]) == [True]
