"""The maps onto a coordinate's range, against differences and SciPy's quantiles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from plinkglm.bayes.stretches import Deviation, HeavyTailed, Spike, onto

SPIKE = Spike(0.002, 1e-8)
STRETCHES = [onto(-2, 3), onto(1, np.inf), onto(-np.inf, 4), Deviation(0.5), HeavyTailed()]


@pytest.mark.parametrize("stretch", STRETCHES, ids=repr)
@given(st.floats(-4, 4))
def test_the_derivatives_and_the_inverse_are_those_of_the_map(stretch, center):
    step = 1e-3
    u = center + step * np.array([-1.0, 0.0, 1.0])
    x, log_slope = stretch(u)
    slope, bend, twist = (np.broadcast_to(part, 3)[1] for part in stretch.derivatives(u))
    assert_allclose(stretch.inverse(x), u, atol=1e-9)
    assert_allclose(slope, (x[2] - x[0]) / (2 * step), rtol=1e-5)
    assert_allclose(
        np.diff(log_slope), np.diff(np.log(np.abs(stretch.derivatives(u)[0]))), atol=1e-9
    )
    assert_allclose(bend, (log_slope[2] - log_slope[0]) / (2 * step), atol=1e-5)
    assert_allclose(twist, np.diff(log_slope, 2)[0] / step**2, atol=1e-5)


def test_a_deviation_is_an_exponential_quantile():
    u = np.linspace(-5, 8, 14)
    assert_allclose(Deviation(0.5)(u)[0], stats.expon(scale=0.5).isf(stats.norm.sf(u)))


def test_a_spike_is_the_pareto_quantile_down_to_its_floor_and_never_zero():
    u = np.linspace(1.9, 5, 8)
    assert_allclose(SPIKE(u)[0], stats.pareto(0.001).isf(stats.norm.cdf(u)) ** -0.5)
    assert 0 < SPIKE(np.array(-8.0))[0] < SPIKE(np.array(1.7))[0] < 1e-8


@pytest.mark.parametrize("center", [-3.0, 0.0, 1.7, 1.9, 3.0, 4.5])
def test_a_spike_has_the_slopes_of_its_map_on_both_sides_of_the_floor(center):
    step = 1e-4
    u = center + step * np.array([-1.0, 0.0, 1.0])
    (x, log_slope), (slope, bend, twist) = SPIKE(u), SPIKE.derivatives(u)
    assert_allclose(SPIKE.inverse(x), u, atol=1e-9)
    assert_allclose([slope[1], np.exp(log_slope[1])], (x[2] - x[0]) / (2 * step), rtol=1e-5)
    assert_allclose(bend[1], (log_slope[2] - log_slope[0]) / (2 * step), atol=1e-5)
    assert_allclose(twist[1], np.diff(log_slope, 2)[0] / step**2, atol=1e-5)
