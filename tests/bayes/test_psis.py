import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from plinkglm.bayes.psis import UNRELIABLE_K, leave_one_out


@pytest.mark.parametrize("draws", [100, 1000, 4000])
def test_agrees_with_arviz_on_light_and_heavy_tails(draws):
    rng = np.random.default_rng(0)
    loglike = -0.5 * (rng.normal(size=(12, draws)) * np.geomspace(0.3, 3, 12)[:, None] + 1) ** 2
    elpd, k, _ = array_stats.loo(loglike.T[None], r_eff=1.0, chain_axis=0, draw_axis=1)
    assert k.min() < 0.5 < UNRELIABLE_K < k.max()
    assert_allclose(leave_one_out(loglike), [elpd, k], rtol=1e-9)


def test_constant_and_near_certain_units_raise_no_alarm():
    skewed = -np.exp(5 * np.random.default_rng(0).normal(size=1000) - 50)
    elpd, k = leave_one_out(np.array([np.zeros(1000), np.full(1000, -3.0), skewed]))
    assert_allclose(elpd, [0, -3, 0], atol=1e-14)
    assert not k.any()


def test_one_draw_that_dwarfs_the_rest_is_flagged_and_finite():
    loglike = np.zeros((1, 1000))
    loglike[0, 7] = -2000
    elpd, k = leave_one_out(loglike)
    assert_allclose(elpd, -2000 + np.log(1000))  # The harmonic mean.
    assert k > UNRELIABLE_K


@given(st.integers(0, 1000), st.floats(-20, 7), st.integers(1, 20))
def test_the_estimate_is_a_weighted_mean_whatever_the_scale_and_ties(seed, log_scale, repeats):
    values = -np.exp(log_scale) * np.random.default_rng(seed).exponential(size=(3, 50))
    loglike = np.repeat(values, repeats, axis=1)
    elpd, k = leave_one_out(loglike.copy())
    assert (values.min(axis=1) - 1e-9 <= elpd).all() and (elpd <= values.max(axis=1) + 1e-9).all()
    assert not np.isnan(k).any()
