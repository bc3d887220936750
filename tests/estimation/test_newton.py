"""Newton's method on functions whose maxima are known in closed form."""

import numpy as np
from numpy.testing import assert_allclose

from plinkglm.estimation.newton import maximize
from plinkglm.likelihoods.protocol import Derivatives


class TwoPeaks:
    """``-1 - 10 (x**2 - 1)**2 - (y - x)**2``, which is highest at (1, 1) and at (-1, -1)."""

    def loglike(self, thetas):
        x, y = thetas.T
        return -1 - 10 * (x**2 - 1) ** 2 - (y - x) ** 2

    def derivatives(self, theta):
        x, y = theta
        score = np.array([2 * (y - x) - 40 * x * (x**2 - 1), 2 * (x - y)])
        return Derivatives(self.loglike(theta), score, np.array([[38 - 120 * x**2, 2], [2, -2]]))


def test_a_climb_gives_up_only_on_its_way_to_a_known_maximum():
    right = maximize(TwoPeaks(), np.array([2.0, 0.0]))
    again, left = (maximize(TwoPeaks(), np.array([x, 0.0]), known=[right]) for x in (2, -2))
    assert not again.converged
    assert again.iterations < right.iterations
    assert left.converged
    assert_allclose([right.theta, left.theta], [[1, 1], [-1, -1]])


def test_bounds_hold_only_the_coordinates_that_press_against_them():
    start = np.array([5.0, 9.0])
    assert_allclose(maximize(TwoPeaks(), start, {0: (2, 3), 1: (0, 4)}).theta, [2, 2])
    assert_allclose(maximize(TwoPeaks(), start, {0: (0.5, 0.5)}).theta, [0.5, 0.5])
    assert_allclose(maximize(TwoPeaks(), start, {0: (2, 3), 1: (0, 1)}).theta, [2, 1])
    assert start.tolist() == [5, 9]
