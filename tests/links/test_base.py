import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special

from plinkglm import links
from plinkglm.exceptions import InputError
from plinkglm.links import IDENTIFIABLE_LINKS, LINKS, PLAIN_LINKS, get_link
from tests.distributions.exact import Exact, mp


def fixed(name, alpha=0.6):
    return get_link(name, None if name in PLAIN_LINKS else alpha)


def simulate(link, size=400):
    rng = np.random.default_rng(3)
    exog = sm.add_constant(rng.normal(size=size))
    return rng.binomial(1, link.inverse(exog @ [-0.3, 0.8])), exog


@pytest.mark.parametrize("alpha", [0.05, 30])
@pytest.mark.parametrize("name", LINKS)
def test_derivatives_match_mpmath(name, alpha):
    link = fixed(name, alpha)
    truth = Exact(link.family, link.alpha)
    p = np.array([1e-3 if "cauchit" in name else 1e-100, 1e-2, 0.3, 0.9, 0.999])
    p = p if "cauchit" in name else np.append(p, [1e-15, 1 - 1e-12])
    eta = link(p)
    density = np.array([mp.exp(truth.logpdf(x)) for x in eta], float)
    slope = np.array([truth.logpdf_slope(x) for x in eta], float)
    assert_allclose(link.inverse(eta), p, 1e-10)
    assert_allclose(link.dbn.cdf(eta), p, 1e-10)
    assert_allclose(link.inverse_deriv(eta), density, 1e-10)
    assert_allclose(link.inverse_deriv2(eta), density * slope, 1e-10)
    assert_allclose(link.deriv(p[1:]), 1 / density[1:], 1e-10)
    assert_allclose(link.deriv2(p[1:]), -slope[1:] / density[1:] ** 2, 1e-10)


@pytest.mark.parametrize("name", LINKS)
def test_glm_and_gee_reach_the_maximum(name):
    link = fixed(name)
    y, exog = simulate(link)

    def loss(params):
        return -np.where(y, link.dbn.logcdf(exog @ params), link.dbn.logsf(exog @ params)).sum()

    glm = sm.GLM(y, exog, sm.families.Binomial(link)).fit(tol=1e-13, cov_type="HC0")
    assert glm.llf == pytest.approx(-optimize.minimize(loss, [-0.3, 0.8]).fun, abs=1e-6)
    eta = exog @ glm.params
    effect = (link.inverse(eta + 1e-6) - link.inverse(eta - 1e-6)).mean() / 2e-6 * glm.params[1]
    assert_allclose(glm.get_margeff().margeff, effect, 1e-6)
    groups = np.arange(len(y)) // 40
    gee = sm.GEE(y, exog, groups, family=sm.families.Binomial(link)).fit()
    assert_allclose(gee.params, glm.params, atol=1e-5)  # GEE stops at a step of 1e-6.
    assert_allclose(gee.get_margeff().margeff, effect, 1e-4)


@pytest.mark.parametrize("name", ["Logit", "Probit", "Cauchy", "CLogLog", "LogLog"])
def test_plain_links_give_statsmodels_results(name):
    theirs = getattr(sm.families.links, name)()
    y, exog = simulate(theirs)
    ours, expected = (
        sm.GLM(y, exog, sm.families.Binomial(link)).fit(cov_type="HC0")
        for link in (get_link(theirs), theirs)
    )
    assert_allclose([ours.params, ours.bse], [expected.params, expected.bse], 1e-6)
    for method in ("dydx", "eyex"):
        effects = [fit.get_margeff(method=method).summary_frame() for fit in (ours, expected)]
        assert_allclose(*(frame.iloc[:, :2] for frame in effects), 1e-6)
    assert_allclose(ours.get_prediction().se_mean, expected.get_prediction().se_mean, 1e-6)


def test_glm_counts_an_event_that_is_all_but_impossible():
    link = links.PowerLogit(3)
    y, exog = simulate(link, size=20_000)
    y[0], exog[0, 1] = 1, -25
    fit = sm.GLM(y, exog, sm.families.Binomial(link)).fit(tol=1e-12)
    assert fit.mu[0] < 1e-20
    score = exog.T @ (3 * special.expit(-exog @ fit.params) * (y - fit.mu) / (1 - fit.mu))
    assert_allclose(score, 0, atol=0.01)  # The first row alone contributes -75.


def test_complex_step_derivatives():
    link, x = links.ReversePowerProbit(0.3), np.array([0.2, 0.7])
    for method in (link, link.deriv, link.inverse, link.inverse_deriv):
        slope = (method(x + 1e-6) - method(x - 1e-6)) / 2e-6
        assert_allclose(method(x + 1e-20j).imag / 1e-20, slope, 1e-7)


@pytest.mark.parametrize("name", [name for name in LINKS if "cauchit" not in name])
def test_irls_survives_probabilities_of_0_and_1(name):
    link = fixed(name)
    y, exog = simulate(link)
    far = np.geomspace(60, 1e4, 30)
    far_exog = np.vstack([exog, sm.add_constant(np.append(-far, far))])
    far_y = np.append(y, np.repeat([0, 1], 30))
    fit = sm.GLM(far_y, far_exog, sm.families.Binomial(link)).fit(tol=1e-12)
    assert (fit.mu.min(), fit.mu.max()) == (0, 1)
    expected = sm.GLM(y, exog, sm.families.Binomial(link)).fit(tol=1e-12)
    assert_allclose(fit.params, expected.params, atol=1e-5)


@pytest.mark.parametrize("name", ["SPL", "SRPL"])
def test_standardized_links_have_mean_0_and_variance_1(name):
    assert_allclose(get_link(name, 0.2).dbn.stats(), [0, 1], atol=1e-12)


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("name", [*IDENTIFIABLE_LINKS, "PG", "RPG", "SPL", "SRPL"])
def test_limits(name, upper):
    """Quantiles become an affine function of the named limit's, and of no other's."""
    p = np.linspace(0.05, 0.95, 19)
    candidates = {"log": np.log(p), "logc": -np.log1p(-p)}
    candidates |= {plain: get_link(plain)(p) for plain in PLAIN_LINKS}
    # The normal nears its upper limit only as 1 / log(alpha).
    link = get_link(name, 1e300 if upper else 0.01)
    eta = link(p) / np.abs(link(p)).max()
    matches = [key for key, q in candidates.items() if np.corrcoef(eta, q)[0, 1] > 1 - 1e-6]
    assert matches == ([link.limit(upper)] if link.limit(upper) else [])


def test_links_are_values():
    link = links.PowerProbit(2)
    assert link.dbn.args == (2,)
    assert pickle.loads(pickle.dumps(link)) == link == links.PowerProbit().with_alpha(2.0)
    assert len({link, links.PowerProbit(2), links.PowerProbit(), links.PowerLogit(2)}) == 3
    assert (repr(link), repr(links.Laplace())) == ("PowerProbit(alpha=2.0)", "Laplace()")


@pytest.mark.parametrize("alpha", [0, -1, np.inf, np.nan, "2", True, [1, 2]])
def test_bad_alpha(alpha):
    with pytest.raises(InputError, match="alpha must be a positive"):
        links.PowerLogit(alpha)


def test_an_unset_alpha_is_explained():
    with pytest.raises(InputError, match="no value for alpha"):
        sm.GLM([0, 1, 0], np.ones(3), sm.families.Binomial(links.PowerLogit())).fit()
