"""Batches on one lattice, in single precision and by series, against integrals done one by one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from plinkglm import PowerLinkGLMM
from plinkglm.likelihoods.mixed import shared
from plinkglm.likelihoods.mixed.conditional import Conditional
from plinkglm.likelihoods.mixed.likelihood import ROUGH_TOLERANCE
from tests.likelihoods.mixed.cases import by_dense_grid, conditional, on_dense_grid, panel, point

LINKS = [("PL", -1.0), ("RPL", 1.5), ("PN", 0.5), ("PC", 1.0), ("PRG", 0.0), ("loglog", 0.0)]


def with_dummy_slope(link):
    rng, group = np.random.default_rng(1), np.repeat(np.arange(12), 30)
    exog = np.column_stack([np.ones(360), rng.random(360) < 0.4, rng.normal(size=360)])
    y = rng.logistic(size=360) < exog @ [-0.7, 0.8, -0.4] + rng.normal(size=12)[group]
    return PowerLinkGLMM(y, exog, group, exog[:, :2], link).likelihood


def by_series(likelihood, theta, u, tolerance, length):
    """Return the groups' log likelihoods at ``u`` by series and from each row, and the verdict."""
    baseline, groups = likelihood.regression.fixed.family.baseline, likelihood.groups
    values, is_accurate = Conditional(groups, baseline, tolerance).at(
        likelihood._coefficients(theta[None]), u.T[None], length
    )
    exact = [conditional(likelihood, theta, group)[0](u) for group in range(len(groups))]
    return values[:, 0, likelihood._kind], np.transpose(exact), is_accurate[0]


@pytest.mark.parametrize(("link", "log_alpha"), LINKS)
@pytest.mark.parametrize("tolerance", [0.02, 1e-5])
def test_a_series_gives_each_group_the_sum_over_its_rows(link, log_alpha, tolerance):
    likelihood = panel(20, 12, link)
    u = np.linspace(-1.5, 1.5, 7)[:, None]
    values, exact, is_accurate = by_series(
        likelihood, point(likelihood, log_alpha, 1.0), u, tolerance, 70
    )
    assert is_accurate
    assert (np.abs(values - exact).sum(axis=1) < tolerance).all()


@pytest.mark.parametrize(("link", "length"), [("PL", 5), ("PLA", 30)])
def test_a_series_that_is_too_short_or_meets_a_kink_says_so(link, length):
    likelihood = panel(20, 12, link)
    assert not by_series(likelihood, point(likelihood), np.zeros((1, 1)), 0.02, length)[2]


@pytest.mark.parametrize(("link", "log_alpha"), [*LINKS, ("PLA", 0.0)])
@pytest.mark.parametrize("has_slope", [False, True])
def test_a_batch_is_within_the_samplers_tolerance(link, log_alpha, has_slope):
    exact = with_dummy_slope(link) if has_slope else panel(30, 25, link)
    likelihood, rng = exact.changed(tolerance=ROUGH_TOLERANCE), np.random.default_rng(0)
    thetas = point(exact, log_alpha, 0.8) + 0.1 * rng.normal(size=(10, exact.regression.size))
    expected = by_dense_grid(exact, thetas[-1], 61 if has_slope else 201).sum()
    assert_allclose(likelihood.loglike(thetas)[-1], expected, atol=ROUGH_TOLERANCE)


@pytest.mark.parametrize(("link", "log_alpha", "size"), [("PL", -1.5, 6), ("PN", -2.0, 10)])
@pytest.mark.parametrize("is_shared", [True, False])
def test_draws_do_not_favour_the_shifts_whose_error_looks_small(
    link, log_alpha, size, is_shared, monkeypatch
):
    if not is_shared:
        monkeypatch.setattr(shared, "_AFFORDABLE", 0)
        monkeypatch.setattr(shared, "_ONE_SIDED", 0)
    likelihood = panel(3, size, link)
    theta = point(likelihood, log_alpha)
    draws = likelihood.draw_effects(np.tile(theta, (12_000, 1)), np.random.default_rng(0))
    sd = likelihood.regression.root(theta[None]).item()
    for group in range(3):
        u, log_mass = on_dense_grid(likelihood, theta, group, 4001)
        mass = special.softmax(log_mass)
        uniform = np.interp(draws[:, group, 0], sd * u[:, 0], mass.cumsum() - mass / 2)
        assert stats.kstest(uniform, "uniform").pvalue > 1e-3
