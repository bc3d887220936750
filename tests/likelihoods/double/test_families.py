import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from plinkglm.likelihoods.double.families import Gamma, Gaussian, InverseGaussian
from plinkglm.likelihoods.double.stirling import stirling_error

SCIPY = {
    Gaussian(): lambda mean, precision: stats.norm(mean, precision**-0.5),
    Gamma(): lambda mean, precision: stats.gamma(precision, scale=mean / precision),
    InverseGaussian(): lambda mean, precision: stats.invgauss(mean / precision, scale=precision),
}
MEAN, PRECISION = np.array([0.5, 2.0, 30.0, 4.0]), np.array([0.3, 4.0, 2.0, 500.0])
families = pytest.mark.parametrize("family", SCIPY, ids=lambda family: family.name)


@pytest.mark.parametrize("x", [1e-12, 0.01, 0.9, 3.3, 5.999, 6.0, 50.0, 1e9])
def test_stirling_error_matches_mpmath_alone_and_beside_small_shapes(x):
    with mpmath.workdps(60):
        v = mpmath.mpf(x)
        exact = [
            mpmath.loggamma(v) - (v - 0.5) * mpmath.log(v) + v - mpmath.log(2 * mpmath.pi) / 2,
            v * (mpmath.digamma(v) - mpmath.log(v)) + 0.5,
            v * v * mpmath.polygamma(1, v) - v - 0.5,
        ]
    for values in ([x], [x, 0.1]):
        found = [part[0] for part in stirling_error(np.array(values), 2)]
        # The first neglected term of the series is 6e-14, and 240 times that in the last entry.
        assert (np.abs(np.subtract(found, np.array(exact, float))) < [1e-13, 1e-12, 2e-11]).all()


@families
def test_density_tails_and_quantiles_match_scipy(family):
    y, theirs = np.array([0.2, 2.5, 70.0, 4.1]), SCIPY[family](MEAN, PRECISION)
    normalizer = family.normalizer(np.log(PRECISION), PRECISION)[0]
    density = normalizer - PRECISION * family.half_deviance(y, MEAN) + family.log_base(y)
    assert_allclose(density, theirs.logpdf(y), rtol=1e-10)
    assert_allclose(family.tails(y, MEAN, PRECISION), [theirs.cdf(y), theirs.sf(y)], rtol=1e-10)
    assert_allclose(family.variance(MEAN) / PRECISION, theirs.var())
    for q in (0.01, 0.5, 0.9):
        assert_allclose(family.quantile(special.ndtri(q), MEAN, PRECISION), theirs.ppf(q), 1e-9)


@pytest.mark.parametrize(("y", "precision"), [(0.01, 5.0), (200.0, 5.0), (1.5, 4e3), (0.5, 1e-6)])
def test_inverse_gaussian_tails_match_mpmath(y, precision):
    with mpmath.workdps(400):
        v, root = mpmath.mpf(y), mpmath.sqrt(mpmath.mpf(precision) / y)
        below = mpmath.ncdf(root * (v - 1)) + mpmath.exp(2 * precision) * mpmath.ncdf(
            -root * (v + 1)
        )
        exact = [float(below), float(1 - below)]
    assert_allclose(InverseGaussian().tails(np.array(y), 1.0, precision), exact, rtol=1e-10)


@families
@given(score=st.floats(-9, 9), log_precision=st.floats(-2, 12))
def test_quantiles_invert_the_smaller_tail(family, score, log_precision):
    mean, precision = np.array([3.0]), np.exp([log_precision])
    tails = family.tails(family.quantile(score, mean, precision), mean, precision)
    assert_allclose(tails[score > 0], special.ndtr(-abs(score)), rtol=1e-7)


@families
def test_draws_follow_the_distribution(family):
    mean, precision = np.tile(MEAN, (2000, 1)), np.tile(PRECISION, (2000, 1))
    draws = family.simulate(mean, precision, np.random.default_rng(0))
    for factor, fits in ((1.0, True), (1.5, False)):
        levels = SCIPY[family](mean, factor * precision).cdf(draws).ravel()
        assert (stats.kstest(levels, "uniform").pvalue > 0.01) == fits


@given(st.floats(-25, 6))
def test_best_gamma_shape_solves_its_score_equation(log_half_deviance):
    half_deviance = np.exp(log_half_deviance)
    shape = float(Gamma().best_precision(np.array([half_deviance]))[0])
    with mpmath.workdps(40):
        assert_allclose(float(mpmath.log(shape) - mpmath.digamma(shape)), half_deviance, 1e-10)
