import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy import special

from plinkglm.arrays import Rows
from plinkglm.bayes.criteria import information_criteria, loo_difference
from plinkglm.datasets import load_beetles
from plinkglm.estimation.newton import maximize
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.binary import BinaryLikelihood
from plinkglm.links import get_link


def logit(rows):
    return BinaryLikelihood.build(get_link("logit").family, 1.0, rows)


def on_a_grid(likelihood):
    """Return a grid of two parameters, and the posterior's mass there under a flat prior."""
    best = maximize(likelihood, likelihood.start())
    steps = np.stack(np.meshgrid(*[np.linspace(-9, 9, 151)] * 2), axis=-1).reshape(-1, 2)
    grid = best.theta + steps @ np.linalg.cholesky(np.linalg.inv(-best.hessian)).T
    return grid, special.softmax(likelihood.loglike(grid))


def exact_draws(likelihood, size=4000):
    grid, mass = on_a_grid(likelihood)
    rng = np.random.default_rng(0)
    return rng.permutation(grid[np.searchsorted(mass.cumsum(), (np.arange(size) + 0.5) / size)])


def simulated(size, seed=1):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=size)
    return Rows(np.column_stack([np.ones(size), x]), 1.0 * (rng.logistic(size=size) < x - 1))


@pytest.fixture(scope="module")
def beetles():
    data = load_beetles().astype(float)
    exog = np.column_stack([np.ones(8), data["logdose"]])
    return Rows(exog, data["killed"].to_numpy(), (data["killed"] + data["survived"]).to_numpy())


def test_the_logit_on_beetles_matches_the_thesis(beetles):
    """de la Cruz Huayanay (2023), Table 24, whose own Monte Carlo error in IC is 0.5."""
    table = information_criteria(logit(beetles), exact_draws(logit(beetles))).table
    printed = {"DIC": 376.807, "WAIC": 376.849, "LOO": 376.850, "EAIC": 378.631, "EBIC": 386.983}
    assert_allclose(table[list(printed)], list(printed.values()), atol=0.5)
    assert table["IC"] == pytest.approx(378.49, abs=0.1)  # By quadrature.


def test_counts_weights_and_single_trials_agree(beetles):
    counts = np.concatenate([beetles.endog, beetles.trials - beetles.endog])
    weighted = Rows(np.tile(beetles.exog, (2, 1)), np.repeat([1.0, 0.0], 8), freq_weights=counts)
    single = replace(weighted.take(np.repeat(np.arange(16), counts.astype(int))), freq_weights=None)
    thetas = exact_draws(logit(beetles), 500)
    results = [information_criteria(logit(rows), thetas) for rows in (beetles, weighted, single)]
    assert [len(result.elpd) for result in results] == [15, 15, 481]
    for result in results[1:]:
        assert_allclose(result.table, results[0].table, rtol=1e-10)


def test_loo_agrees_with_arviz_and_with_exact_refits():
    rows = simulated(40)
    likelihood = logit(rows)
    thetas = exact_draws(likelihood)
    ours = information_criteria(likelihood, thetas)
    loglike = likelihood.regression.outcomes(thetas, rows).loglike()
    elpd, k, p_loo = array_stats.loo(loglike[None], r_eff=1.0, chain_axis=0, draw_axis=1)
    assert_allclose([ours.elpd, ours.pareto_k], [elpd, k], atol=1e-9)
    expected = [p_loo.sum(), 2 * np.sqrt(40) * elpd.std(ddof=1), loglike.var(axis=0, ddof=1).sum()]
    assert_allclose(ours.table[["p_LOO", "LOO_se", "p_WAIC"]], expected)

    exact = []
    for left_out in np.eye(40, dtype=bool):
        grid, mass = on_a_grid(likelihood.on(rows.take(~left_out)))
        exact.append(np.log(mass @ np.exp(likelihood.on(rows.take(left_out)).loglike(grid))))
    assert_allclose(ours.elpd, exact, atol=0.03)  # Monte Carlo error of the worst row.
    assert ours.table["LOO"] == pytest.approx(-2 * sum(exact), abs=0.1)


def test_differences_pair_rows_although_the_formulas_merge_them_differently():
    rows = simulated(60)
    coarse = replace(rows, exog=np.column_stack([np.ones(60), rows.exog[:, 1] > 0.3]))
    fits, pointwise = [], []
    for each in (rows, coarse):
        likelihood = logit(each)
        thetas = exact_draws(likelihood, 1000)
        fits.append(information_criteria(likelihood, thetas))
        loglike = likelihood.regression.outcomes(thetas, each).loglike()
        pointwise.append(array_stats.loo(loglike[None], r_eff=1.0, chain_axis=0, draw_axis=1)[0])
    gap = -2 * (pointwise[0] - pointwise[1])
    assert_allclose(loo_difference(*fits), [gap.sum(), np.sqrt(60) * gap.std(ddof=1)], atol=1e-6)
    fewer = information_criteria(logit(rows.take(slice(50))), thetas)
    with pytest.raises(InputError, match="same rows"):
        loo_difference(fits[0], fewer)


def test_memory_does_not_grow_with_draws_times_rows():
    likelihood = logit(simulated(5000))
    thetas = maximize(likelihood, likelihood.start()).theta + np.zeros((4000, 1))
    tracemalloc.start()
    table = information_criteria(likelihood, thetas).table
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6  # The matrix would take 160 MB.
    assert_allclose(table[["DIC", "WAIC", "LOO"]], -2 * likelihood.loglike(thetas[:1])[0])


@pytest.mark.parametrize(
    ("draws", "unit", "message"),
    [(100, "rows", "unit must be"), (100, "group", "mixed model"), (10, None, "at least 25")],
)
def test_bad_arguments_are_named(beetles, draws, unit, message):
    with pytest.raises(InputError, match=message):
        information_criteria(logit(beetles), np.zeros((draws, 2)), unit=unit)
