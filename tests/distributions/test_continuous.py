import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from plinkglm import distributions as d

ALL = [getattr(d, name) for name in d.__all__ if "power_" in name]
every_distribution = pytest.mark.parametrize("dist", ALL, ids=lambda dist: dist.name)


@pytest.mark.parametrize(
    ("ours", "scipys"),
    [
        (d.power_logistic(0.3, 1, 2), stats.genlogistic(0.3, 1, 2)),
        (d.reverse_power_normal(alpha=4, loc=1, scale=2), stats.powernorm(4, 1, 2)),
        (d.power_normal(2), stats.skewnorm(1)),
        (d.power_gumbel(5), stats.gumbel_r(np.log(5))),
        (d.reverse_power_gumbel(5), stats.gumbel_l(-np.log(5))),
        (d.power_reverse_gumbel(1), stats.gumbel_l()),
        (d.reverse_power_laplace(1), stats.laplace()),
        (d.power_cauchy(1), stats.cauchy()),
    ],
)
def test_special_cases_that_scipy_has(ours, scipys):
    x = np.array([0.01, 0.4, 0.95])
    for method in ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf"):
        assert_allclose(getattr(ours, method)(x), getattr(scipys, method)(x), 1e-10)
    # Some of SciPy's moments, and ours, come from quadrature.
    assert_allclose(ours.stats("mvsk"), scipys.stats("mvsk"), 1e-6, 1e-8)
    assert_allclose(ours.entropy(), scipys.entropy(), 1e-6)


def test_moments_at_extreme_powers():
    alpha = np.array([1e-3, 0.1, 1e3])
    mean, variance = d.reverse_power_logistic.stats(alpha)
    assert_allclose(mean, special.digamma(1) - special.digamma(alpha), 1e-10)
    assert_allclose(variance, special.polygamma(1, alpha) + np.pi**2 / 6, 1e-10)
    assert d.power_normal.moment(6, 1) == pytest.approx(15)


def test_cauchy_moments_are_infinite_or_undefined():
    assert_allclose(d.power_cauchy.mean([0.5, 1, 3]), [np.nan, np.nan, np.inf])
    assert_allclose(
        d.reverse_power_cauchy.stats(3, moments="mvsk"), [-np.inf, np.inf] + [np.nan] * 2
    )


@every_distribution
def test_draws_follow_the_distribution_and_no_other(dist):
    draws = dist.rvs(0.4, loc=1, scale=2, size=4000, random_state=np.random.default_rng(1))
    assert stats.kstest(draws, dist(0.4, 1, 2).cdf).pvalue > 0.01
    assert stats.kstest(draws, dist(0.5, 1, 2).cdf).pvalue < 1e-6


@every_distribution
def test_scipy_conventions(dist):
    assert getattr(d, dist.name) is dist
    assert pickle.loads(pickle.dumps(dist(2))).cdf(0.3) == dist.cdf(0.3, 2)
    assert np.isnan(dist.cdf(0, [0, -1, np.inf])).all()
    assert np.ndim(dist.rvs(2, random_state=0)) == 0
    assert dist.rvs([1, 2], size=(3, 2), random_state=0).shape == (3, 2)


def test_fitting_recovers_alpha():
    draws = d.power_logistic.rvs(3, size=500, random_state=0)
    estimate = 1 / np.logaddexp(0, -draws).mean()  # The closed-form maximum.
    assert d.power_logistic.fit(draws, floc=0, fscale=1)[0] == pytest.approx(estimate, 1e-3)
    fit = stats.fit(d.power_logistic, draws, {"alpha": (0.1, 10)})
    assert fit.params.alpha == pytest.approx(estimate, 1e-3)
