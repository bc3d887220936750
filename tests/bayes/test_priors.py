import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, stats

from plinkglm.bayes.densities import as_density
from plinkglm.bayes.priors import Priors
from plinkglm.bayes.target import Unbounded
from plinkglm.exceptions import InputError
from tests.bayes.problems import logistic_data, problem

X, Y = logistic_data(60, [1.0, 0.0, 0.0])
X = np.column_stack([X[:, 0] + 3, X[:, 0] + 2 * X[:, 1], X[:, 2] > 0.8])
THETAS = np.random.default_rng(1).uniform(-1, 1, (6, 5))


def assert_equal_up_to_a_constant(first, second):
    assert_allclose(first - first[0], second - second[0], atol=1e-9)


def log_jacobian(regression, thetas):
    return np.linalg.slogdet(regression.jacobian(thetas)).logabsdet


def test_default_is_student_t_with_a_tighter_scale_for_a_dummy():
    _, prior = problem(X, Y)
    scales = [2.5, 2.5, 2.5, 5 * X[:, 2].std()]
    expected = stats.t(3, 0, scales).logpdf(THETAS[:, :4]).sum(axis=1) - np.log(4)
    assert_allclose(prior.value(THETAS), expected)
    assert prior.value(np.array([[0, 0, 0, 0, 2.01]])) == -np.inf
    assert prior.log_alpha_support == (-2, 2)
    assert prior.description[-1] == ("log_alpha", "Uniform(-2, 2)")


@pytest.mark.parametrize(
    "priors", ["huayanay2023", Priors(base="huayanay2023"), Priors(coef=stats.norm(0, 100))]
)
def test_thesis_priors_are_normal_on_the_raw_coefficients(priors):
    likelihood, prior = problem(X, Y, "PC", priors)
    params = likelihood.regression.to_params(THETAS)
    expected = stats.norm(0, 100).logpdf(params[:, :4]).sum(axis=1)
    expected += log_jacobian(likelihood.regression, THETAS)
    assert_equal_up_to_a_constant(prior.value(THETAS), expected)


def test_columns_without_a_prior_of_their_own_are_whitened_among_themselves():
    likelihood, prior = problem(X, Y, priors=Priors(coef={"x2": stats.logistic(1, 2)}))
    regression, others = likelihood.regression, X[:, [0, 2]]
    slopes = regression.logit_scale(THETAS)[:, [1, 3]] * others.std(axis=0)
    whitened = np.column_stack([THETAS[:, 0], slopes @ linalg.sqrtm(np.corrcoef(others.T))])
    expected = stats.t(3, 0, [2.5, 2.5, 5 * X[:, 2].std()]).logpdf(whitened).sum(axis=1)
    expected += stats.logistic(1, 2).logpdf(regression.to_params(THETAS)[:, 2])
    expected += log_jacobian(regression, THETAS) / 4
    assert_equal_up_to_a_constant(prior.value(THETAS), expected)
    assert [what for what, _ in prior.description] == [
        "x2",
        "other coefficients, standardized",
        "log_alpha",
    ]


def test_a_fixed_alpha_has_no_prior():
    _, prior = problem(X, Y, priors=Priors(log_alpha=stats.norm()), alpha=2.0)
    assert prior.log_alpha_support is None
    assert len(prior.description) == 1


@pytest.mark.parametrize(
    "priors",
    [
        None,
        "huayanay2023",
        Priors(coef={"x1": stats.gamma(2), "x0": stats.norm(1, 3)}),
        Priors(coef={"x1": stats.uniform(-1, 3)}, standardized=stats.truncnorm(-4, 5)),
        Priors(coef=stats.weibull_max(2, 4), log_alpha=Priors.penalized_complexity()),
    ],
)
def test_derivatives_of_the_unbounded_posterior_match_differences(priors):
    target = Unbounded(*problem(X, Y, "RPN", priors))
    point, steps = 0.5 * THETAS[0], 1e-4 * np.eye(5)
    value, score, hessian = target.derivatives(point)
    (above, up), (below, down) = target.gradient(point + steps), target.gradient(point - steps)
    assert_allclose(target.loglike(point + steps), above)
    assert_allclose([value, *score], np.concatenate(target.gradient(point[None]), axis=None))
    # Both sides rest on differences.
    assert_allclose(score, (above - below) / 2e-4, rtol=1e-5, atol=1e-4)
    assert_allclose(hessian, (up - down) / 2e-4, rtol=1e-3, atol=1e-3)


@settings(max_examples=20)
@given(
    family=st.sampled_from([stats.norm, stats.cauchy, stats.uniform, stats.t, stats.gamma]),
    loc=st.floats(-100, 100),
    scale=st.floats(0.01, 100),
)
def test_densities_are_scipys(family, loc, scale):
    frozen = family(*[2.5] * family.numargs, loc, scale=scale)
    x = np.append(frozen.ppf([0.01, 0.4, 0.99]), loc - scale)
    assert_allclose(as_density(frozen, "coef").logpdf(x), frozen.logpdf(x), rtol=1e-9, atol=1e-9)


def test_penalized_complexity_has_its_published_density():
    prior, alpha = Priors.penalized_complexity(1.5), np.array([0.02, 0.5, 1.00005, 3.0, 400.0])
    d = np.sqrt(2 * (np.log(alpha) - 1 + 1 / alpha))
    density = 0.75 * np.exp(-1.5 * d) * np.abs(alpha - 1) / (alpha**2 * d)
    assert_allclose(prior.pdf(np.log(alpha)) / alpha, density, rtol=1e-6)
    levels = np.array([1e-9, 0.3, 0.5, 0.99])
    assert_allclose(pickle.loads(pickle.dumps(prior)).cdf(prior.ppf(levels)), levels)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "jeffreys", "no priors called 'jeffreys'"),
        (lambda: {"x1": stats.norm()}, r"Priors\(coef="),
        (lambda: Priors(coef={"x11": stats.norm()}), "Did you mean 'x1'"),
        (lambda: Priors(coef={"log_alpha": stats.norm()}), r"Priors\(log_alpha="),
        (lambda: Priors(coef={"x1": (0, 1)}), r"coef\['x1'\] must be a continuous"),
        (lambda: Priors(log_alpha=stats.norm), "with its parameters given"),
        (lambda: Priors(log_alpha=stats.poisson(2)), "must be a continuous"),
        (lambda: Priors(standardized=stats.norm(0, -1)), "not valid"),
        (lambda: Priors(standardized=stats.norm([0, 1])), "scalar parameters"),
        (lambda: Priors(standardized=stats.norm(), coef=stats.norm()), "only one of them"),
        (lambda: Priors(sd=stats.halfnorm()), "this model has none"),
        (lambda: Priors.penalized_complexity(0), "rate must be a positive"),
    ],
)
def test_unusable_priors_are_refused_with_the_reason(make, message):
    with pytest.raises(InputError, match=message):
        problem(X, Y, priors=make())
