"""Firth's bias reduction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import plinkglm as plg
from tests.panel import glm, mixed, panel, power, scaled
from tests.support import shipped

NAMES = [
    f"{side}power_{name}"
    for side in ("", "reverse_")
    for name in ("logit", "probit", "cauchit", "laplace", "cloglog", "loglog")
]
SEPARATED = pd.DataFrame({"x": [0, 0, 0, 0, 1, 1], "y": [0, 1, 0, 1, 1, 1]})


def endometrial(link, **options):
    model = plg.PowerLinkGLM.from_formula("HG ~ NV + PI + EH", shipped("endometrial"), link)
    return model.fit(penalty="firth", **options)


def test_the_endometrial_logit_matches_brglm2():
    fit = endometrial("logit")
    assert_allclose(fit.params, [3.77456, 2.92927, -0.03475, -2.60416], atol=1e-5)
    assert_allclose(fit.bse, [1.48869, 1.55076, 0.03958, 0.77602], atol=1e-5)
    assert fit.llf == pytest.approx(fit.model.loglike(fit.params))
    assert "Firth" in str(fit.summary())


def test_a_two_by_two_logit_adds_a_half_to_each_cell():
    assert_allclose(glm(SEPARATED, "x").fit(penalty="firth").params, [0, np.log(5)], atol=1e-6)


@pytest.mark.parametrize("alpha", [0.2, 4])
@pytest.mark.parametrize("name", [*NAMES, "SPL"])
def test_every_link_solves_the_adjusted_score_equations(name, alpha):
    fit = endometrial(link := plg.links.get_link(name, alpha))
    assert fit.converged and np.isfinite(fit.bse).all()
    x = fit.model.exog
    eta = x @ fit.params.to_numpy()
    density, p, q = link.inverse_deriv(eta), link.dbn.cdf(eta), link.dbn.sf(eta)
    weights = np.divide(density**2, p * q, out=np.zeros_like(p), where=p * q > 0)
    cov = np.linalg.inv(x.T @ (weights[:, None] * x))
    assert_allclose(fit.cov_params(), cov, rtol=1e-6)
    if np.abs(eta).min() > 1e-4:  # The Laplace's equations can jump past zero at its kink.
        slope = (link.dbn.logpdf(eta + 1e-6) - link.dbn.logpdf(eta - 1e-6)) / 2e-6
        adjustment = weights * np.einsum("ij,ij->i", x @ cov, x) * slope / 2
        score = fit.model.score(fit.params) + x.T @ adjustment
        assert score @ cov @ score < 1e-10


@pytest.mark.parametrize("link", ["probit", plg.links.PowerCLogLog(0.5)])
def test_the_bias_of_order_one_over_n_is_gone(link):
    link, n, p = plg.links.get_link(link), 80, 0.2
    events = np.arange(1, 40)
    models = [plg.PowerLinkGLM([[k, n - k]], [[1.0]], link) for k in events]
    firth = np.array([model.fit(penalty="firth").params[0] for model in models])
    chance = stats.binom.pmf(events, n, p)
    assert abs(chance @ (firth - link(p))) < 0.05 * abs(chance @ (link(events / n) - link(p)))


def test_counts_weights_and_units_do_not_matter():
    data = panel(10, 5)
    rows = glm(data.loc[data.index.repeat(data.w)], "x + offset(z)", "cloglog").fit(penalty="firth")
    data = data.assign(x=data.x * 1e8, hit=data.y * data.w, miss=(1 - data.y) * data.w)
    counts = plg.PowerLinkGLM.from_formula("hit + miss ~ x", data, "cloglog", offset="z")
    assert_allclose(counts.fit(penalty="firth").tvalues, rows.tvalues, rtol=1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [(power, "fixed alpha"), (scaled, "scale terms"), (mixed, "random effects")],
)
def test_it_is_refused_where_it_is_not_defined(build, message):
    with pytest.raises(plg.InputError, match=message):
        build(panel()).fit(penalty="firth")


def test_other_penalties_and_a_sandwich_on_separated_data_are_refused():
    with pytest.raises(plg.InputError, match="penalty must be"):
        glm(SEPARATED, "x").fit(penalty="l1")
    with pytest.raises(plg.InputError, match="separated"):
        endometrial("logit", cov_type="HC0")
