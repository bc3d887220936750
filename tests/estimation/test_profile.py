"""A Cauchy link's spikes must not decide alpha's interval, and its real steps must."""

import numpy as np
import pytest
from scipy import stats

import plinkglm as plg

pytestmark = pytest.mark.filterwarnings("ignore:alpha has no interior maximum")


def simulated(alpha, logits, slopes, link="power_cauchit"):
    """Return a model of 1,000 rows whose slopes have this length on the logit scale."""
    rng, true = np.random.default_rng(0), plg.links.PowerCauchit(alpha)
    x, center = rng.normal(size=(1000, slopes)), true(0.2)
    eta = center + logits * 0.16 / true.inverse_deriv(center) * x.sum(axis=1) / np.sqrt(slopes)
    y = rng.binomial(1, true.inverse(eta))
    exog = np.column_stack([np.ones(len(y)), x])
    return plg.PowerLinkGLM(1 - y if link.startswith("reverse") else y, exog, link=link)


@pytest.mark.parametrize(
    ("alpha", "logits", "link"),
    [(1, 0.0, "power_cauchit"), (1, 0.0, "reverse_power_cauchit"), (3, 0.2, "power_cauchit")],
)
def test_a_spike_does_not_reject_the_true_alpha(alpha, logits, link):
    model = simulated(alpha, logits, 9, link)
    with pytest.warns(plg.BoundaryWarning, match="narrow spike"):
        fit = model.fit()
    at_truth = plg.PowerLinkGLM(model.endog, model.exog, link=fit.link.with_alpha(alpha)).fit()
    assert stats.chi2.sf(2 * (fit.llf - at_truth.llf), 1) < 0.01

    lower, upper = fit.profile_alpha().conf_int()
    assert lower <= fit.alpha < alpha < upper
    assert fit.test_alpha(alpha).pvalue > 0.05
    frame = fit.profile_alpha().summary_frame()
    inside = frame["alpha"].between(lower, upper)
    assert (frame["deviance"][~inside] > 3.84).all()
    assert frame["deviance"][frame["alpha"].between(0.7 * alpha, 1.4 * alpha)].max() < 3.84

    fit.remove_data()
    assert fit.profile_alpha().conf_int() == pytest.approx([lower, upper], rel=1e-3)


def test_a_real_step_keeps_its_likelihood_ratio_interval():
    model = simulated(0.5, 1.0, 1)
    fit = model.fit()
    for end in fit.profile_alpha().conf_int():
        at_end = plg.PowerLinkGLM(model.endog, model.exog, link=fit.link.with_alpha(end)).fit()
        assert 2 * (fit.llf - at_end.llf) == pytest.approx(stats.chi2.isf(0.05, 1), abs=1e-3)
