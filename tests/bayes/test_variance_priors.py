"""Priors on the covariance against SciPy's densities, with Jacobians by differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from plinkglm import InputError, PowerLinkGLMM, Priors
from plinkglm.bayes.terms import LogPrior
from plinkglm.bayes.variance_priors import variance_terms

rng = np.random.default_rng(0)
EXOG = np.column_stack([np.ones(40), rng.normal(1, 2, 40), rng.normal(size=40)])
SPREAD = np.array([1, *EXOG[:, 1:].std(axis=0)])
Y, SCALE = rng.random(40) < 0.3, np.array([[2, 0.5], [0.5, 1]])


def model(q, shift=0.0, **options):
    design = (EXOG + np.array([0, shift, 0]))[:, :q]
    return PowerLinkGLMM(Y, EXOG, np.arange(40) // 4, design, "PN", **options)


def half_t(sd, s):
    return (stats.t.logpdf(sd * SPREAD[: len(sd)] / s, 3, scale=2.5) - np.log(s)).sum()


def lkj(sd, matrix):
    return np.linalg.slogdet(matrix / np.outer(sd, sd)).logabsdet


def on_variance(law):
    return lambda sd, matrix, s: (law.logpdf(sd**2) + np.log(sd)).sum()


def pareto(sd):
    return stats.pareto.logpdf(sd**-2, 0.001) - 3 * np.log(sd)


def in_the_first_year(sd, matrix, s):
    move = np.array([[1, 2000 + EXOG[:, 1].min()], [0, 1]])
    moved = move @ matrix @ move.T
    moved_sd = np.sqrt(np.diag(moved))
    # The move keeps volumes of covariances, which are prod(sd**2) in these parameters.
    return half_t(moved_sd, s) + lkj(moved_sd, moved) + 2 * np.log(sd / moved_sd).sum()


CASES = {
    "intercept": (model(1), {}, lambda sd, matrix, s: half_t(sd, s)),
    "three": (model(3), {}, lambda sd, matrix, s: half_t(sd, s) + lkj(sd, matrix)),
    "year": (model(2, 2000), {}, in_the_first_year),
    "independent": (model(2, correlated=False), {}, lambda sd, matrix, s: half_t(sd, s)),
    "thesis": (
        model(2),
        {"thesis": True},
        lambda sd, matrix, s: pareto(sd[0]) + half_t(sd, s) - half_t(sd[:1], s) + lkj(sd, matrix),
    ),
    "inverse gamma": (
        model(1),
        {"cov_re": "inverse_gamma"},
        on_variance(stats.invgamma(1e-3, scale=1e-3)),
    ),
    "log uniform": (
        model(1),
        {"cov_re": "log_uniform"},
        on_variance(stats.loguniform(*np.exp([-10, 10]))),
    ),
    "any variance": (model(1), {"cov_re": stats.gamma(2)}, on_variance(stats.gamma(2))),
    "any deviation": (
        model(2),
        {"sd": stats.expon()},
        lambda sd, matrix, s: stats.expon.logpdf(sd).sum() + lkj(sd, matrix),
    ),
    "inverse Wishart": (
        model(2),
        {"cov_re": stats.invwishart(4, SCALE)},
        lambda sd, matrix, s: stats.invwishart.logpdf(matrix, 4, SCALE) + 2 * np.log(sd).sum(),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_densities_and_gradients(case):
    built, given, log_density = CASES[case]
    regression, span = built.regression, built.regression.span
    given = {"sd": None, "cov_re": None, "thesis": False} | given
    given |= {"names": built.param_names, "design": built.inputs.rows.exog_re}
    prior = LogPrior(*variance_terms(**given, regression=regression), None)
    thetas = np.random.default_rng(1).uniform(0.2, 0.7, size=(4, regression.size))
    expected = []
    for theta in thetas:
        steps = 1e-6 * np.eye(regression.size)
        jacobian = (
            regression.to_params(theta + steps) - regression.to_params(theta - steps)
        ) / 2e-6
        root, s = regression.root(theta[None])[0], regression.anchor(theta[None]).s[0, 0]
        own = log_density(np.linalg.norm(root, axis=1), root @ root.T, s)
        # The density is that of the ratios of the other entries to the diagonal.
        own += np.log(theta[span][regression.covariance.entries[0][len(root) :]]).sum()
        expected.append(own + np.linalg.slogdet(jacobian[span, span]).logabsdet)
        slopes = (prior.value(theta + steps) - prior.value(theta - steps)) / 2e-6
        assert_allclose(prior.gradient(theta[None])[1][0], slopes, atol=1e-5, rtol=1e-5)
    assert np.ptp(prior.value(thetas) - expected) < 1e-3


def test_a_bounded_prior_is_recovered_where_the_data_say_nothing():
    # The row with an event has no random effect, and the other is too far out to matter.
    built = PowerLinkGLMM([1, 0], [[1], [1]], [0, 1], [[0], [1]], "PL", offset=[0, -60])
    posterior = built.fit_bayes(Priors(sd=stats.uniform(0.5, 1)), ess=600, rng=0)
    draws = np.asarray(posterior.draws)[:, -2]
    assert 0.5 <= draws.min() < draws.max() <= 1.5
    assert_allclose([draws.mean(), draws.std()], [1, 12**-0.5], atol=3.5 * 12**-0.5 / 600**0.5)


def test_the_pareto_priors_spike_gets_the_weight_that_a_grid_gives_it():
    events = np.array([2, 2, 3, 4, 4, 5, 5, 7, 8, 9, 10, 11, 11, 13])
    # The prior's cdf is sd ** 0.002, and the first cell holds all of the spike.
    edges, (nodes, weights) = np.linspace(0, 1, 201), special.roots_hermitenorm(60)
    sd, intercept = (edges[1:] + edges[:-1]) / 2, np.linspace(-3, 2, 81)
    chance = special.expit(intercept[:, None, None] + sd[:, None] * nodes)
    mass = np.prod([stats.binom.pmf(y, 20, chance) @ weights for y in events], axis=0).sum(axis=0)
    mass *= np.diff(edges**0.002)
    expected = mass[sd > 0.1].sum() / mass.sum()
    built = PowerLinkGLMM(np.c_[events, 20 - events], np.ones(14), np.arange(14), link="logit")
    draws = np.asarray(built.fit_bayes("huayanay2023", rng=0).draws)[:, -1]
    assert np.mean(draws > 0.1) == pytest.approx(expected, abs=0.035)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        (Priors(sd=stats.expon(), cov_re="pareto"), "both sd and cov_re"),
        (Priors(cov_re="gamma"), "inverse_gamma"),
        (Priors(sd={"sd(other)": stats.expon()}), r"sd\(other\)"),
        (Priors(sd=stats.uniform(-2, 1)), "no positive variance"),
        (Priors(sd=2.5), "SciPy distribution"),
        (Priors(cov_re=stats.invwishart(4, np.eye(3))), "dimension 3"),
    ],
)
def test_bad_priors_are_refused(priors, message):
    with pytest.raises(InputError, match=message):
        model(2).fit_regularized(priors)


@pytest.mark.parametrize("origin", [10, 2000, 1.7e9])
def test_the_default_prior_keeps_the_slopes_of_a_variable_far_from_zero(origin):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(40), 10)
    time = np.tile(np.arange(10.0), 40)
    effects = rng.normal(size=(2, 40))[:, group]
    y = rng.logistic(size=400) < effects[0] + (0.2 + 0.5 * effects[1]) * (time - 4.5)
    spreads = []
    for x in (time, time + origin):
        exog = np.column_stack([np.ones(400), x])
        spreads.append(PowerLinkGLMM(y, exog, group, exog, "logit").fit_regularized().params[-2])
    assert spreads[0] > 0.3
    assert_allclose(spreads[1], spreads[0], rtol=2e-3)
