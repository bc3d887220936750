"""DoubleGLM against gamlss, statmod, statsmodels and plain numerical maximisation."""

import itertools

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.tools import numdiff

import plinkglm as plg
from plinkglm.estimation.double_search import climb
from tests.support import shipped

CPUS, MEAN, DISPERSION = (
    plg.datasets.load_cpus(),
    "perf ~ syct + mmin + mmax + cach",
    "~ mmax + chmax",
)
LINKS = sm.families.links

# gamlss 5.5-0 with families IG, GA and NO, converged tightly: the llf, then the coefficients.
GAMLSS = {
    ("inverse_gaussian", "inverse_sigma"): (
        -949.3845721,
        [3.5438746, -8.950485e-4, 6.656133e-5, 3.521241e-5, 8.409517e-3],
        [5.347287, 1.192451e-3, 0.1927355],
    ),
    ("inverse_gaussian", "log_sigma"): (
        -967.9001562,
        [3.5679398, -8.752805e-4, 5.582642e-5, 3.150219e-5, 8.818416e-3],
        [-2.297103, -3.325476e-5, -8.444012e-3],
    ),
    ("gamma", "log_sigma"): (
        -971.5913096,
        [3.5769559, -9.326051e-4, 3.766198e-5, 3.643940e-5, 8.427515e-3],
        [-0.7544024, -2.073765e-6, -3.288530e-3],
    ),
    ("gaussian", "log_sigma"): (
        -1040.682273,
        [10.590275, -3.846944e-3, 7.441871e-3, 1.748866e-3, 1.402627],
        [2.748663, 4.599531e-5, 1.473468e-2],
    ),
}


def cpus_model(family, dispersion_link="log", link=None):
    return plg.DoubleGLM.from_formula(MEAN, CPUS, DISPERSION, family, dispersion_link, link=link)


def welding():
    data = shipped("welding")
    return data.assign(**{name: data[name] > 0 for name in data.columns[:-1]}).astype(float)


@pytest.mark.parametrize("case", GAMLSS)
def test_cpus_fits_match_gamlss(case):
    fit, (llf, mean, dispersion) = cpus_model(*case).fit(), GAMLSS[case]
    assert fit.converged
    assert_allclose(fit.llf, llf, rtol=0, atol=1e-6)
    assert np.abs((fit.params - [*mean, *dispersion]) / fit.bse).max() < 1e-3
    assert list(fit.dispersion_params.index) == ["disp_Intercept", "disp_mmax", "disp_chmax"]


def test_welding_reml_matches_statmod():
    # statmod::remlscore, with each factor coded 0/1.
    formulas = "Strength ~ Drying + Material", welding(), "~ Material + Method + Preheating"
    fit = plg.DoubleGLM.from_formula(*formulas).fit(reml=True)
    params = [43.824202, 1.862273, -3.237475, -3.158912, -2.735444, -0.086027, 3.332594]
    bse = [0.103912, 0.048056, 0.104078, 0.831308, 0.822482, 0.835094, 0.825024]
    assert_allclose(fit.params, params, rtol=0, atol=1e-4)
    assert_allclose(fit.bse, bse, rtol=0, atol=1e-4)
    assert (fit.converged, fit.reml, fit.method) == (True, True, "REML")


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize(
    "family",
    [
        sm.families.Gaussian(),
        sm.families.Gaussian(LINKS.Log()),
        sm.families.Gamma(),
        sm.families.Gamma(LINKS.Log()),
        sm.families.Gamma(LINKS.Identity()),
        sm.families.InverseGaussian(),
        sm.families.InverseGaussian(LINKS.Log()),
    ],
)
@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
def test_constant_dispersion_gives_the_coefficients_of_glm(family, reml):
    data, rng = sm.datasets.scotland.load_pandas().data, np.random.default_rng(0)
    extra = {"var_weights": rng.uniform(0.5, 2, 32), "freq_weights": rng.integers(1, 4, 32)}
    extra["offset"] = family.link(data["YES"].mean()) * rng.normal(0, 0.01, 32)
    formula = "YES ~ COUTAX + UNEMPF + GDP"
    theirs = smf.glm(formula, data, family=family, **extra).fit(rtol=1e-12, tol_criterion="params")
    ours = plg.DoubleGLM.from_formula(formula, data, family=family, **extra).fit(reml=reml)
    assert_allclose(ours.mean_params, theirs.params, rtol=1e-6)
    assert_allclose(ours.deviance * ours.fitted_dispersion[0], theirs.deviance, rtol=1e-9)


def test_a_constant_variance_gives_least_squares():
    data = CPUS.assign(w=np.linspace(1, 3, len(CPUS)))
    theirs = smf.wls(MEAN, data, weights=data["w"]).fit()
    model = plg.DoubleGLM.from_formula(MEAN, data, var_weights="w")
    assert_allclose(model.fit().llf, theirs.llf, rtol=1e-12)
    ours = model.fit(reml=True)
    assert_allclose(ours.bse[:5], theirs.bse, rtol=1e-7)
    intervals = theirs.get_prediction(data, weights=data["w"]).conf_int(obs=True, alpha=0.1)
    assert_allclose(ours.get_prediction(data).conf_int(0.1, obs=True), intervals, atol=1e-5)
    measures = ours.submodel_influence("mean")
    whitened = sm.OLS(theirs.model.wendog, theirs.model.wexog).fit().get_influence()
    assert_allclose(measures["leverage"], whitened.hat_matrix_diag)
    assert_allclose(measures["resid_studentized"], whitened.resid_studentized_internal, rtol=1e-6)
    assert_allclose(measures["displacement"], 5 * whitened.cooks_distance[0], rtol=1e-6)


def test_restricted_likelihood_is_that_of_the_error_contrasts():
    fit = cpus_model("gaussian").fit(reml=True)
    x, y = fit.model.exog, fit.model.endog
    contrasts = np.linalg.qr(x, mode="complete")[0][:, x.shape[1] :]
    law = stats.multivariate_normal(
        cov=(contrasts.T * fit.fitted_dispersion.to_numpy()) @ contrasts
    )
    expected = law.logpdf(y @ contrasts) - np.linalg.slogdet(x.T @ x)[1] / 2
    assert_allclose(fit.llf_restricted, expected, rtol=1e-10)


def scipy_loglike(model, params):
    """Return the gamma log likelihood under log links, from SciPy alone."""
    mean = np.exp(model.exog @ params[:5])
    shape = np.exp(-model.inputs.rows.exog_scale @ params[5:])
    return stats.gamma.logpdf(model.endog, shape, scale=mean / shape).sum()


def test_gamma_errors_come_from_the_observed_information():
    fit = cpus_model("gamma").fit()
    params, bse = fit.params.to_numpy(), fit.bse.to_numpy()
    hessian = numdiff.approx_hess(
        0 * bse, lambda u: scipy_loglike(fit.model, params + bse * u), 1e-3
    )
    assert_allclose(np.diag(np.linalg.inv(-hessian)), 1, rtol=1e-4)
    assert_allclose(fit.model.hessian(params) * np.outer(bse, bse), hessian, atol=1e-4)


def test_gamma_reml_maximises_the_adjusted_likelihood():
    fit = cpus_model("gamma").fit(reml=True)
    x, z = fit.model.exog, fit.model.inputs.rows.exog_scale

    def adjusted(u):
        params = (fit.params + fit.bse * u).to_numpy()
        penalty = np.linalg.slogdet((x.T * np.exp(-z @ params[5:])) @ x)[1] / 2
        return scipy_loglike(fit.model, params) - penalty

    assert np.abs(optimize.minimize(lambda u: -adjusted(u), np.full(8, 0.1)).x).max() < 1e-3


#: The combinations without a regular maximum, as many random starts confirm below.
REFUSED = {
    ("gaussian", "identity", "identity"): "unbounded",
    ("gamma", "log", "identity"): "unbounded",
    ("gamma", "log", "sigma"): "unbounded",
    ("gamma", "inverse", "identity"): "unbounded",
    ("inverse_gaussian", "inverse", "identity"): "valid means|unbounded",
    ("inverse_gaussian", "inverse", "precision"): "valid means",
    ("inverse_gaussian", "inverse", "sigma"): "valid means|unbounded",
}
COMBINATIONS = itertools.product(
    ["gaussian", "gamma", "inverse_gaussian"],
    ["log", "identity", "inverse"],
    ["log", "identity", "precision", "sigma", "inverse_sigma"],
)


@pytest.mark.parametrize(("family", "link", "dispersion_link"), list(COMBINATIONS))
def test_every_link_combination_is_fitted_or_refused(family, link, dispersion_link):
    model = cpus_model(family, dispersion_link, link)
    rng, maxima = np.random.default_rng(1), []
    for theta in rng.normal(size=(6, 8)):
        while np.isinf(model.likelihood.loglike(theta[None])[0]):
            theta *= 0.7
        if (found := climb(model.likelihood, theta).optimum).converged:
            maxima.append(found.value)
    if reason := REFUSED.get((family, link, dispersion_link)):
        assert not maxima
        with pytest.raises(plg.IdentificationError, match=reason):
            model.fit()
        return
    fit = model.fit()
    assert fit.converged
    assert fit.llf > max(maxima, default=-np.inf) - 1e-6
    assert np.abs(model.score(fit.params) * fit.bse).max() < 1e-4
    assert (fit.fitted_dispersion > 0).all()


def test_the_higher_of_two_maxima_is_found():
    # Random starts end at -1132.778 or at -1141.749.
    data = sm.datasets.grunfeld.load_pandas().data
    formulas = "invest ~ value + capital + year", data, "~ value + capital"
    assert_allclose(plg.DoubleGLM.from_formula(*formulas, "gamma").fit().llf, -1132.778, atol=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian"])
def test_influence_tracks_real_deletion(family):
    rng = np.random.default_rng(0)
    x = sm.add_constant(rng.normal(size=(400, 2)))
    truth = plg.DoubleGLM(np.arange(1.0, 401), x, x[:, :2], family, link="log")
    y = truth.simulate([1, 0.3, -0.2, -2.5, 0.5], rng=rng)
    fit = plg.DoubleGLM(y, x, x[:, :2], family, link="log").fit()
    for submodel, span in (("mean", slice(3)), ("dispersion", slice(3, 5))):
        displacement, actual = fit.submodel_influence(submodel)["displacement"], []
        rows = displacement.nlargest(40).index[::3]
        for row in rows:
            keep, params = np.arange(400) != row, fit.params.copy()
            without = plg.DoubleGLM(y[keep], x[keep], x[keep, :2], family, link="log").fit()
            params[span] = without.params[span]
            actual.append(2 * (fit.llf - fit.model.loglike(params)))
        assert np.corrcoef(displacement[rows], actual)[0, 1] > 0.97
        assert_allclose(np.median(displacement[rows] / actual), 1, atol=0.2)


def test_gamma_dispersion_deviance_matches_a_numerical_saturated_fit():
    fit = cpus_model("gamma").fit()
    measures = fit.submodel_influence("dispersion")
    assert_allclose(measures["leverage"].sum(), 3)
    for row in (0, 9, 31, 150):

        def loss(log_phi, row=row):
            scale = fit.fittedvalues[row] * np.exp(log_phi)
            return -stats.gamma.logpdf(CPUS["perf"][row], np.exp(-log_phi), scale=scale)

        gain = loss(np.log(fit.fitted_dispersion[row])) - optimize.minimize_scalar(loss).fun
        assert_allclose(measures["resid_deviance"][row] ** 2, 2 * gain, rtol=1e-6)
