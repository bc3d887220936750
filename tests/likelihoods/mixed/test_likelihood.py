"""The marginal likelihood against independent integrals, and its derivatives."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from plinkglm import PowerLinkGLMM
from tests.likelihoods.mixed.cases import by_dense_grid, by_tanh_sinh, on_dense_grid, panel, point

SMOOTH = [("PL", 0.5), ("RPN", -1.0), ("PRG", 6.0), ("RPG", 0.3), ("SPL", -1.0), ("PC", 0.4)]
SHARP = [("PL", -6.9), ("PN", -6.9), ("RPRG", -5.0), ("PLA", 0.0), ("RPLA", -3.0), ("PC", -2.5)]


@pytest.mark.parametrize(("link", "log_alpha"), SMOOTH + SHARP)
def test_one_dimension_is_within_its_tolerance(link, log_alpha):
    likelihood = panel(12, np.arange(1, 13), link)
    theta = point(likelihood, log_alpha, sd=2.5)
    exact = by_tanh_sinh(likelihood, theta)
    assert_allclose(likelihood.loglikeobs(theta), exact, atol=3e-4)
    error = abs(likelihood.loglike(theta[None])[0] - exact.sum())
    assert error < 2 * likelihood.error(theta) + 1e-6 and likelihood.error(theta) <= 1e-3


@settings(max_examples=15)
@given(
    st.sampled_from(["PL", "RPL", "PN", "PLA", "RPC", "PRG"]),
    st.floats(-1.5, 6.0),
    st.floats(0.01, 12.0),
    st.integers(0, 99),
)
def test_any_point_is_within_the_tolerance_alone_and_in_a_batch(link, log_alpha, sd, seed):
    likelihood = panel(6, 5, link, seed=seed)
    theta = point(likelihood, log_alpha, sd)
    exact = by_tanh_sinh(likelihood, theta).sum()
    assert_allclose(likelihood.loglike(theta[None]), exact, atol=1e-3)
    assert_allclose(likelihood.loglike(np.tile(theta, (8, 1))), exact, atol=1e-3)


@pytest.mark.parametrize("link", ["logit", "cauchit", "laplace"])
def test_groups_of_ten_thousand_rows_beside_groups_of_one(link):
    likelihood = panel(3, [10_000, 1, 1], link)
    theta = point(likelihood)
    # The large group's peak has a deviation near 0.016, so this spacing is under one.
    exact = by_dense_grid(likelihood, theta, 901, reach=5.5)
    assert_allclose(likelihood.loglikeobs(theta), exact, atol=3e-4)


@pytest.mark.parametrize(
    ("link", "log_alpha", "slopes", "count"),
    [("PL", 1.0, 1, 61), ("PLA", -0.5, 1, 161), ("PC", 0.0, 1, 121), ("RPN", -1.0, 2, 27)],
)
def test_several_dimensions(link, log_alpha, slopes, count):
    likelihood = panel(5, 8, link, slopes)
    theta = point(likelihood, log_alpha)
    exact = by_dense_grid(likelihood, theta, count).sum()
    assert_allclose(likelihood.loglike(theta[None]), exact, atol=likelihood.tolerance)
    assert_allclose(likelihood.loglike(np.tile(theta, (8, 1))), exact, atol=likelihood.tolerance)


@pytest.mark.parametrize(
    ("link", "log_alpha", "shape"),
    [(*case, (10, 6, 0)) for case in SMOOTH + SHARP[:-1]]
    + [("PL", 0.5, (6, 8, 1)), ("RPN", -1.0, (3, 8, 2)), ("PL", 0.5, (3, 2000, 0))],
)
def test_derivatives_match_differences(link, log_alpha, shape):
    likelihood = panel(*shape[:2], link, shape[2], offset=np.linspace(0, 1, shape[0] * shape[1]))
    theta, exact = point(likelihood, log_alpha), likelihood.changed(tolerance=1e-7)
    steps = 1e-4 * np.eye(len(theta))
    ahead, behind = exact.gradient(theta + steps), exact.gradient(theta - steps)
    score, hessian = ((one - other) / 2e-4 for one, other in zip(ahead, behind, strict=True))
    assert_allclose(exact.score_obs(theta).sum(axis=0), score, atol=1e-3, rtol=1e-5)
    # At the default tolerance, errors are measured against each coordinate's own curvature.
    found, scale = likelihood.derivatives(theta), np.sqrt(np.abs(np.diag(hessian)) + 0.05)
    assert_allclose(found.score / scale, score / scale, atol=5e-3)
    assert_allclose(
        found.hessian / np.outer(scale, scale), hessian / np.outer(scale, scale), atol=0.03
    )


def test_a_flat_profile_keeps_its_curvature_in_alpha():
    # Terms of size 1 / alpha cancel here, and once left an error larger than the curvature.
    likelihood = panel(30, 6, slopes=1)
    theta = point(likelihood, -6.0)
    step = 0.05 * (np.arange(len(theta)) == 3)
    slopes = likelihood.gradient(np.array([theta + step, theta - step]))[1][:, 3]
    assert_allclose(
        likelihood.derivatives(theta).hessian[3, 3], (slopes[0] - slopes[1]) / 0.1, atol=2e-3
    )


def test_a_zero_variance_gives_the_plain_likelihood():
    likelihood = panel(10, 6)
    theta = point(likelihood, 0.7, sd=0.0)
    plain = likelihood.regression.fixed.outcomes(theta[None, :4], likelihood.rows).loglike().sum()
    value, score, hessian = likelihood.derivatives(theta)
    assert_allclose([value, score[-1]], [plain, 0.0], atol=1e-4)
    assert np.isfinite(hessian).all()


def test_impossible_points_are_minus_infinity():
    likelihood = panel(5, 4, slopes=1)
    thetas = np.tile(point(likelihood), (9, 1))
    thetas[0, 3], thetas[1, 4], thetas[2, 0] = 800.0, np.inf, np.nan
    for values in (likelihood.loglike(thetas), likelihood.gradient(thetas)[0]):
        assert (values[:3] == -np.inf).all() and np.isfinite(values[3:]).all()


def test_groups_merge_only_if_they_are_identical():
    x = np.array([0, 1, 1, 0, 0, 1, 0, 0, 1, 0, 1, 1.0])
    y = [0, 1, 1, 0, 1, 0, 0, 0, 1, 0, 1, 1]
    groups = [0, 0, 1, 1, 2, 2, 3, 3, 3, 4, 4, 4]
    likelihood = PowerLinkGLMM(y, np.column_stack([x**0, x]), groups, link="logit").likelihood
    theta = np.array([0.2, 0.5, 1.0])
    assert sorted(likelihood.groups.weights) == [1, 1, 1, 2]
    assert_allclose(likelihood.loglikeobs(theta), by_dense_grid(likelihood, theta, 61), atol=1e-4)


def test_a_group_without_rows_adds_nothing_and_keeps_its_prior():
    likelihood = panel(4, 5, "logit")
    theta = point(likelihood)
    fewer = likelihood.on(likelihood.rows.take(likelihood.rows.groups != 2))
    assert_allclose(fewer.loglikeobs(theta), likelihood.loglikeobs(theta) * [1, 1, 0, 1], atol=1e-4)
    mean, covariance = fewer.effect_moments(theta)
    assert_allclose([mean[2, 0], covariance[2, 0, 0]], [0, 1.5**2], atol=1e-3)
    assert np.isfinite(fewer.derivatives(theta).hessian).all()


def test_a_sketch_of_many_groups_is_small_and_has_about_their_curvature():
    likelihood = panel(4000, 6, "logit")
    theta = point(likelihood)
    sketch = likelihood.sketch(theta)
    assert len(sketch.groups) < 1200
    curvatures = [np.diag(each.derivatives(theta).hessian) for each in (sketch, likelihood)]
    assert_allclose(*curvatures, rtol=0.2)


@pytest.mark.parametrize(
    ("link", "log_alpha", "size", "slopes"),
    [("PL", -1.5, 6, 0), ("PC", -2.0, 6, 0), ("PL", 0.0, 1500, 0), ("RPN", 0.5, 6, 1)],
)
def test_effects_follow_their_conditional_distribution(link, log_alpha, size, slopes):
    likelihood = panel(3, size, link, slopes)
    theta, count = point(likelihood, log_alpha), 2000 if size < 100 else 300
    root = likelihood.regression.root(theta[None])[0]
    draws = likelihood.draw_effects(np.tile(theta, (count, 1)), np.random.default_rng(0))
    means, covariances = likelihood.effect_moments(theta)
    for group in range(3):
        nodes = 201 if slopes else 20_001 if size < 100 else 1201
        u, log_mass = on_dense_grid(likelihood, theta, group, nodes)
        mass, effects = special.softmax(log_mass), u @ root.T
        covariance = np.atleast_2d(np.cov(effects.T, aweights=mass, ddof=0))
        assert_allclose(covariances[group], covariance, rtol=0.01, atol=1e-3 * covariance.max())
        assert_allclose(means[group], mass @ effects, atol=0.01 * covariance.max() ** 0.5)
        order = np.argsort(effects[:, -1])
        cdf = (mass.cumsum() if not slopes else mass[order].cumsum()) - mass[order] / 2
        uniform = np.interp(draws[:, group, -1], effects[order, -1], cdf)
        assert stats.kstest(uniform, "uniform").pvalue > 1e-3
    assert np.mean(draws[:, 0, 0] == draws[:, 1, 0]) < 0.01


def test_identical_groups_get_independent_draws():
    likelihood = panel(2, 5, "logit")
    twins = replace(likelihood.rows.take(np.tile(np.arange(5), 2)), groups=likelihood.rows.groups)
    thetas = np.tile(point(likelihood), (4000, 1))
    draws = likelihood.on(twins).draw_effects(thetas, np.random.default_rng(0))[:, :, 0]
    assert abs(np.corrcoef(draws.T)[0, 1]) < 3.5 / np.sqrt(4000)
    assert np.mean(draws[:, 0] == draws[:, 1]) < 0.005
