"""The maps onto a coordinate's range, against differences and SciPy's quantiles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from plinkglm.bayes.stretches import Deviation, HeavyTailed, onto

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
