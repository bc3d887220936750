"""PowerLinkGLM with a scale submodel."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.tools import numdiff

from plinkglm import IdentificationError, InputError, PowerLinkGLM

#: Each link's cdf from SciPy alone.
CDFS = {
    "probit": lambda eta: special.ndtr(eta),
    "cauchit": lambda eta: stats.cauchy.cdf(eta),
    "power_logit": lambda eta, log_alpha: special.expit(eta) ** np.exp(log_alpha),
    "reverse_power_probit": lambda eta, log_alpha: 1 - special.ndtr(-eta) ** np.exp(log_alpha),
}
TRUTH = np.array([-0.5, 1.2, 0.5, -0.4, 0.7])


def probability(link, params, data):
    eta = (params[0] + params[1] * data["x"]) / np.exp(
        params[2] * data["z"] + params[3] * data["d"]
    )
    return CDFS[link](eta.to_numpy(), *params[4:])


def simulated(link="probit", n=1500, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": rng.normal(size=n), "z": rng.normal(size=n), "d": rng.integers(2, size=n)}
    )
    return data.assign(y=rng.random(n) < probability(link, TRUTH[: 4 + ("power" in link)], data))


@pytest.mark.parametrize("link", CDFS)
def test_fit_matches_scipy_and_recovers_the_parameters(link):
    data = simulated(link, 4000)
    fit = PowerLinkGLM.from_formula("y ~ x", data, link, scale_formula="~ z + d").fit()
    truth = TRUTH[: len(fit.params)]

    def loss(params):
        p = probability(link, params, data)
        return -np.log(np.maximum(np.where(data["y"], p, 1 - p), 1e-300)).sum()

    theirs = optimize.minimize(loss, truth, method="BFGS")
    assert list(fit.params.index)[2:] == ["scale_z", "scale_d", "log_alpha"][: len(truth) - 2]
    assert_allclose(fit.llf, -theirs.fun, rtol=0, atol=1e-6)
    assert_allclose(fit.params, theirs.x, atol=1e-4)
    errors = np.sqrt(np.diag(np.linalg.inv(numdiff.approx_hess(theirs.x, loss))))
    assert_allclose(fit.bse, errors, rtol=1e-3)
    assert np.abs((fit.params - truth) / fit.bse).max() < 3
    assert_allclose(fit.predict(data[:9]), probability(link, fit.params.to_numpy(), data[:9]))

    gain = fit.llf - PowerLinkGLM.from_formula("y ~ x", data, link).fit().llf
    assert_allclose(fit.test_constant_scale(), [2 * gain, stats.chi2.sf(2 * gain, 2), 2], rtol=1e-6)


def test_large_data_take_the_sketch_to_the_same_maximum():
    data = simulated("power_logit", 40_000)
    fit = PowerLinkGLM.from_formula("y ~ x", data, scale_formula="~ z + d").fit()
    assert np.abs((fit.params - TRUTH) / fit.bse).max() < 3
    assert np.abs(fit.model.score(fit.params) * fit.bse).max() < 1e-4


def test_a_calendar_year_changes_only_the_size_of_the_coefficients():
    data = simulated()
    data["year"] = 2000 + 10 * data["z"]
    near, far = (
        PowerLinkGLM.from_formula("y ~ x", data, "probit", scale_formula=scale).fit()
        for scale in ("~ center(year)", "~ year")
    )
    assert_allclose(far.llf, near.llf, rtol=1e-12)
    frames = [fit.get_prediction(data[:5]).summary_frame() for fit in (far, near)]
    assert_allclose(*frames, rtol=1e-6)
    assert_allclose(far.at_average_scale(), near.summary_frame()[:2], rtol=1e-4, atol=1e-12)
    assert "At the average scale" in str(far.summary())
    assert "At the average scale" not in str(near.summary())
    with pytest.raises(InputError, match=r"scale_I\(z \+ 10000.*center\(\)"):
        PowerLinkGLM.from_formula("y ~ x", data, "probit", scale_formula="~ I(z + 10000)").fit()


def test_arrays_equal_formulas_and_a_constant_is_refused():
    data = simulated()
    x, z = np.column_stack([np.ones(len(data)), data["x"]]), data[["z", "d"]].to_numpy()
    fit = PowerLinkGLM(data["y"].to_numpy(), x, "logit", exog_scale=z).fit()
    by_formula = PowerLinkGLM.from_formula("y ~ x", data, "logit", scale_formula="~ z + d").fit()
    assert_allclose(fit.params, by_formula.params)
    assert_allclose(fit.predict(x, exog_scale=z), by_formula.fittedvalues)
    for design in (x, np.column_stack([z, 1 - z[:, 1]])):
        with pytest.raises(InputError, match="no constant"):
            PowerLinkGLM(data["y"], x, exog_scale=design)


@pytest.mark.parametrize("link", ["logit", "probit", "cauchit", "power_logit"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_scale_that_runs_to_zero_or_infinity_is_refused(link, sign):
    data = simulated(n=400)
    # In a small group x decides the outcome, or has the wrong sign.
    data["group"] = (data.index < 60) & (data["x"].abs() > 1)
    data.loc[data["group"], "y"] = sign * data["x"] > 0
    model = PowerLinkGLM.from_formula("y ~ x", data, link, scale_formula="~ group")
    with pytest.raises(IdentificationError, match=r"no finite maximum in 'scale_group"):
        model.fit()


def test_scales_that_the_design_cannot_tell_from_the_coefficients_are_refused():
    data = simulated()
    for formula, scale, message in [
        ("y ~ d", "~ d", "2 distinct covariate patterns"),
        ("y ~ x * d", "~ d", "no finite maximum in 'scale_d'"),
        ("y ~ x", "~ z + I(2 * z)", "redundant"),
    ]:
        model = PowerLinkGLM.from_formula(formula, data, "probit", scale_formula=scale)
        with pytest.raises(IdentificationError, match=message):
            model.fit()
        assert np.isfinite(model.fit_regularized().bse).all()


def test_posterior_matches_quadrature():
    data = simulated(n=150)
    model = PowerLinkGLM.from_formula("y ~ 0 + x", data, "logit", scale_formula="~ I(z + 1)")
    posterior = model.fit_bayes(rng=1)
    x, z = data["x"].to_numpy(), data["z"].to_numpy()
    t, g = (axis.ravel() for axis in np.meshgrid(np.linspace(-1, 9, 101), np.linspace(-2, 3, 101)))
    slope, gamma = t / np.sqrt(np.mean(x**2)), g / z.std()
    eta = slope[:, None] * x / np.exp(np.outer(gamma, z - z.mean()))
    density = special.log_expit(np.where(data["y"], eta, -eta)).sum(axis=1)
    density += stats.t.logpdf(t, 3, scale=2.5) + stats.t.logpdf(g, 3)
    exact = special.softmax(density) @ np.column_stack(
        [slope * np.exp(gamma * (z.mean() + 1)), gamma]
    )
    error = posterior.bse / np.sqrt(posterior.diagnostics["ess_bulk"])
    assert np.abs((posterior.params - exact) / error).max() < 4


def test_the_average_scale_follows_use_t():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=300), "z": 10 + rng.normal(size=300)}
    data["y"] = rng.logistic(size=300) < 2 * data["x"]
    model = PowerLinkGLM.from_formula("y ~ x", data, "logit", scale_formula="~ z")
    fit = model.fit(use_t=True)
    table = fit.at_average_scale()
    assert_allclose(table["P>|t|"], 2 * stats.t.sf(table["t"].abs(), fit.df_resid))
    assert "At the average scale" in fit.summary().as_text()
