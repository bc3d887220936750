"""Every family against mpmath, far into both tails and at extreme powers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from plinkglm.distributions import power
from plinkglm.links import LINKS, PLAIN_LINKS, get_link
from tests.distributions import exact
from tests.distributions.exact import Exact, mp

POWER_LINKS = [name for name in LINKS if name not in PLAIN_LINKS]
ALPHAS = [1e-3, 0.37, 1.0, 1e3]
DISTANCES = np.array([1e-3, 0.7, 2, 6, 9, 24, 26, 37.3, 39, 45, 300, 650, 720, 999, 1001, 1e5])
#: Floats below this are subnormal, or products of subnormal numbers, and have few digits.
UNDERFLOW = 1e-300


def points(baseline):
    distances = np.append(DISTANCES, [1e20, 1e200] if baseline.name == "cauchy" else [])
    if "gumbel" in baseline.name:
        distances = distances[distances < 700]  # Then even the log probability overflows.
    return np.concatenate([-distances, distances])


@pytest.mark.parametrize("alpha", ALPHAS)
@pytest.mark.parametrize("name", POWER_LINKS)
def test_probabilities_and_densities(name, alpha):
    family = get_link(name).family
    eta, truth = points(family.baseline), Exact(family, alpha)
    for method in ("cdf", "sf", "pdf"):
        logs = [getattr(truth, f"log{method}")(x) for x in eta]
        values = [mp.exp(max(value, -1000)) for value in logs]
        for ours, expected in ((f"log{method}", logs), (method, values)):
            found = getattr(family, ours)(eta, alpha)
            assert_allclose(found, np.array(expected, float), 1e-10, UNDERFLOW, err_msg=ours)


@pytest.mark.parametrize("alpha", ALPHAS)
@pytest.mark.parametrize("name", POWER_LINKS)
def test_quantiles(name, alpha):
    """The true quantile lies within a relative 1e-10 of ours."""
    family = get_link(name).family
    truth = Exact(family, alpha)
    for quantile, log_tail, sign in ((family.ppf, truth.logcdf, 1), (family.isf, truth.logsf, -1)):
        for p in (1e-300, 1e-100, 1e-17, 1e-5, 0.3, 0.9, 1 - 1e-15):
            eta = quantile(p, alpha)
            if np.isinf(eta):
                beyond = log_tail(np.sign(eta) * np.finfo(float).max) - mp.log(p)
                assert sign * np.sign(eta) * beyond < 0
            else:
                ends = sorted(log_tail(eta * (1 + error)) for error in (-1e-10, 1e-10))
                assert ends[0] < mp.log(p) < ends[1]


def differentiate(function, z, alpha):
    """Return the entries of `Terms` by central differences, with ``a = log alpha``."""
    k = mp.mpf("1e-15")
    h = k * max(1, abs(z))
    f = {
        (i, j): function(mp.mpf(z) + i * h, alpha * mp.exp(j * k))
        for i in (-1, 0, 1)
        for j in (-1, 0, 1)
    }
    return [
        f[0, 0],
        (f[1, 0] - f[-1, 0]) / (2 * h),
        (f[0, 1] - f[0, -1]) / (2 * k),
        (f[1, 0] - 2 * f[0, 0] + f[-1, 0]) / h**2,
        (f[1, 1] - f[1, -1] - f[-1, 1] + f[-1, -1]) / (4 * h * k),
        (f[0, 1] - 2 * f[0, 0] + f[0, -1]) / k**2,
    ]


@pytest.mark.parametrize("alpha", ALPHAS)
@pytest.mark.parametrize("tail", ["log_cdf", "log_sf"])
@pytest.mark.parametrize("name", PLAIN_LINKS)
def test_derivatives(name, tail, alpha):
    baseline = get_link(name).family.baseline
    z = points(baseline)
    z = z[z < (39 if "gumbel" in baseline.name else 1e150)]
    with np.errstate(all="ignore"):
        ours = getattr(power, f"{tail}_terms")(baseline, z, alpha)
        first = getattr(power, f"{tail}_terms")(baseline, z, alpha, order=1)
    rows = [differentiate(lambda *at: getattr(exact, tail)(baseline, *at), x, alpha) for x in z]
    truth = power.Terms(*np.array(rows, float).T)
    assert_allclose(ours[:3], truth[:3], 1e-10, UNDERFLOW)
    assert_allclose(first[:3], ours[:3], 0)
    # Where a log probability is all but linear, its curvature is a difference of numbers the size
    # of the slope. Rounding error of that size cannot move a Newton step.
    for field, slope in (("zz", truth.z), ("za", truth.z), ("aa", truth.a)):
        error = np.abs(getattr(ours, field) - getattr(truth, field))
        allowed = 1e-10 * np.abs(getattr(truth, field)) + 1e-14 * np.abs(slope) + UNDERFLOW
        assert (error <= allowed).all(), (field, z[~(error <= allowed)], error / allowed)


@pytest.mark.parametrize("alpha", [1e-3, 0.37, 1e3])
def test_derivatives_of_the_standardization(alpha):
    family = get_link("SPL").family
    shift, stretch = family.standardization(alpha)
    for ours, field in ((shift, "shift"), (stretch, "stretch")):
        terms = differentiate(lambda _, a, field=field: getattr(Exact(family, a), field), 0, alpha)
        assert_allclose(ours, np.array(terms, float)[[0, 2, 5]], 1e-10)


@pytest.mark.parametrize("name", POWER_LINKS)
def test_ends_of_the_line(name):
    family, ends = get_link(name).family, [-np.inf, np.inf, np.nan]
    assert_allclose(family.cdf(ends, 0.5), [0, 1, np.nan])
    assert_allclose(family.sf(ends, 0.5), [1, 0, np.nan])
    assert_allclose(family.pdf(ends, 0.5), [0, 0, np.nan])
    assert_allclose(family.pdf_slope(ends, 0.5), [0, 0, np.nan])
    assert_allclose(family.ppf([0, 1, np.nan], 0.5), ends)
    assert_allclose(family.isf([1, 0, np.nan], 0.5), ends)


@given(st.sampled_from(POWER_LINKS), st.floats(-1e300, 1e300), st.floats(1e-3, 1e3))
def test_the_two_outcomes_add_up(name, eta, alpha):
    family = get_link(name).family
    assert family.cdf(eta, alpha) + family.sf(eta, alpha) == pytest.approx(1, abs=1e-14)
    assert 0 <= family.pdf(eta, alpha) < np.inf


def test_arguments_broadcast():
    family, eta, alpha = get_link("SRPL").family, np.array([0.1, 0.5, 0.9]), np.array([[0.5], [2]])
    for method in (family.logcdf, family.logsf, family.logpdf, family.pdf_slope, family.ppf):
        assert_allclose(method(eta, alpha), [[method(x, a) for x in eta] for a in alpha[:, 0]])


@pytest.mark.parametrize("name", POWER_LINKS)
@np.errstate(all="ignore")
def test_sums_keep_the_relative_accuracy_of_their_terms(name):
    baseline, alpha = get_link(name).family.baseline, np.array(ALPHAS)[:, None]
    # Each point alone, so that no sum can hide a tail behind larger terms.
    for point in points(baseline):
        z, counts = np.full((len(alpha), 2), point), np.array([1.0, 2.5])
        for total, term in (power.sum_log_cdf, power.log_cdf), (power.sum_log_sf, power.log_sf):
            for some in (slice(None), slice(2, 3)):
                expected = term(baseline, z[some], alpha[some]) @ counts
                found = total(baseline, z[some], alpha[some], counts)
                assert_allclose(found, expected, rtol=1e-13, atol=UNDERFLOW)


@pytest.mark.parametrize(("sign", "general"), [(1, power.log_cdf_terms), (-1, power.log_sf_terms)])
@np.errstate(all="ignore")
def test_the_logits_own_formulas_match_the_power_logits_at_one(sign, general):
    baseline = get_link("logit").family.baseline
    for z in points(baseline)[:, None]:
        found, expected = power.logit_terms(sign, baseline, z, 1.0), general(baseline, z, 1.0)
        for field in ("value", "z"):
            assert_allclose(getattr(found, field), getattr(expected, field), 1e-13, UNDERFLOW)
        assert_allclose(found.zz, -np.exp(baseline.logpdf(z)), 1e-12, 1e-15)
