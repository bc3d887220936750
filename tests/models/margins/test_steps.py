"""Effects where the fitted curve is a step or has a corner. The data come from a logit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from plinkglm import BoundaryWarning, IdentificationError, PowerLinkGLM, links
from plinkglm.exceptions import collected_warnings


def simulate(seed, n, intercept, slope):
    """Return the data and the true average effect of x."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 2)), columns=["x", "z"])
    data["g"] = rng.choice(["a", "b"], n)
    p = special.expit(intercept + slope * (data.x - data.z / 2))
    return data.assign(y=rng.random(n) < p), slope * np.mean(p * (1 - p))


def fitted(data, link, formula="y ~ x + z", **options):
    with collected_warnings():
        return PowerLinkGLM.from_formula(formula, data, link, **options).fit()


def test_a_step_at_the_bound_is_refused_and_the_posterior_has_its_effects():
    data, truth = simulate(0, 300, -3, 1)
    model = PowerLinkGLM.from_formula("y ~ x + z", data, "reverse_power_cauchit")
    with pytest.warns(BoundaryWarning, match="has no marginal effects"):
        fit = model.fit()
    for options in ({}, {"at": "mean"}, {"at": "all"}, {"method": "eyex"}):
        with pytest.raises(IdentificationError, match=r"is a step.*fit_bayes"):
            fit.get_margeff(**options)
    with collected_warnings():
        effects = model.fit_bayes(ess=300, rng=1).get_margeff()
    assert 0 < effects.margeff[0] < 2 * truth
    assert effects.margeff_se[0] < truth / 2


def test_a_step_inside_the_bounds_is_refused():
    fit = fitted(simulate(4, 100, 0, 1)[0], "power_cauchit")
    assert not fit.alpha_at_bound
    with pytest.raises(IdentificationError, match="is a step"):
        fit.get_margeff()


def test_steep_curves_and_outliers_that_the_rows_resolve_are_no_steps():
    data, truth = simulate(0, 3000, 0, 15)
    assert_allclose(fitted(data, "cauchit").get_margeff().margeff[0], truth, rtol=0.15)
    data, truth = simulate(0, 500, -1, 1)
    data.loc[0, ["x", "y"]] = 1e4, True
    assert_allclose(fitted(data, "cauchit").get_margeff().margeff[0], truth, rtol=0.3)


def test_an_interval_passes_over_the_steps_on_the_profile():
    data = simulate(5, 500, -1, 0.3)[0]
    fit = fitted(data, "reverse_power_cauchit")
    assert fit.alpha_at_bound
    ours, logit = (np.ptp(f.get_margeff().conf_int()[0]) for f in (fit, fitted(data, "logit")))
    assert logit / 2 < ours < 2 * logit


@pytest.mark.parametrize("link", ["power_logit", "power_laplace"])
def test_a_row_on_a_corner_does_not_inflate_the_error(link):
    fit = fitted(simulate(2, 300, -3, 1)[0], link)
    assert fit.alpha_at_bound
    # 100 bootstrap samples give 0.015 under either link.
    assert_allclose(fit.get_margeff().margeff_se[0], 0.015, rtol=0.15)


def saturating(seed):
    """Return rows whose probability is ``min(exp(eta), 1)``, and the true average effect of x."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=400), "z": rng.random(400) < 0.5})
    p = np.exp(np.minimum(0.8 * data.x - 0.3, 0))
    return data.assign(y=rng.random(400) < p), np.mean(0.8 * p * (p < 1))


@pytest.mark.parametrize(
    ("link", "options"),
    [
        (links.PowerLaplace(0.025), {}),
        (links.PowerLogit(0.001), {"scale_formula": "~ z"}),
        (links.PowerLaplace(0.001), {"scale_formula": "~ z"}),
    ],
)
def test_no_error_is_inflated_by_a_blunter_corner_or_under_a_scale_term(link, options):
    misses, errors = [], []
    for data, truth in map(saturating, range(40)):
        effects = fitted(data, link, "y ~ x", **options).get_margeff(variables="x")
        misses.append(effects.margeff[0] - truth)
        errors.append(effects.margeff_se[0])
    assert_allclose(np.median(errors), np.std(misses), rtol=0.2)
    assert max(errors) < 1.8 * np.std(misses)


def test_errors_at_a_corner_match_the_spread_of_the_estimates():
    misses, errors = [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        x = rng.standard_t(3, 200)
        p = np.exp(np.minimum(0.8 * x - 1.2, 0))
        data = pd.DataFrame({"y": rng.random(200) < p, "x": x})
        effects = fitted(data, "power_logit", "y ~ x").get_margeff()
        assert_allclose(effects.margeff_cov[0], effects.margeff_se**2, rtol=1e-6)
        misses.append(effects.margeff[0] - np.mean(0.8 * p * (p < 1)))
        errors.append(effects.margeff_se[0])
    # Sixty samples give a deviation to about 10%. The delta method alone is 30% too small.
    assert_allclose(np.median(errors), np.sqrt(np.mean(np.square(misses))), rtol=0.2)
