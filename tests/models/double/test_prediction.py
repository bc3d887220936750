"""The posterior of a DoubleGLM, and what it predicts."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import plinkglm as plg

CPUS, MEAN = plg.datasets.load_cpus(), "perf ~ syct + mmin + mmax + cach"

# benchmarks/stan/double_gamma.stan in CmdStan 2.39, with 4 chains of 20,000 draws and adapt_delta
# 0.95, as `benchmarks.samplers.stan` runs it. The smallest ESS was 48,000.
STAN = {
    "mean": [3.5535, -9.0049e-4, 3.8037e-5, 3.7438e-5, 8.6775e-3, -1.5272, -2.5699e-6, -4.4422e-3],
    "sd": [0.078964, 1.4539e-4, 1.3204e-5, 4.0821e-6, 1.0128e-3, 0.15536, 9.1073e-6, 5.231e-3],
    "5%": [3.4234, -1.1409e-3, 1.7243e-5, 3.1332e-5, 7.1029e-3, -1.7781, -1.7451e-5, -0.012933],
    "95%": [3.6825, -6.6302e-4, 6.0455e-5, 4.4626e-5, 0.010422, -1.2665, 1.2501e-5, 4.3608e-3],
}
ESS = 10_000


def model(data=CPUS, **options):
    return plg.DoubleGLM.from_formula(MEAN, data, "~ mmax + chmax", **{"family": "gamma"} | options)


@pytest.fixture(scope="module")
def posterior():
    return model().fit().refine(ess=ESS, rng=1)


def test_posterior_agrees_with_stan(posterior):
    sd, error = np.array(STAN["sd"]), np.sqrt(1 / ESS + 1 / 48_000)
    assert posterior.converged
    assert np.abs((posterior.params - STAN["mean"]) / sd).max() < 4 * error
    assert_allclose(posterior.bse, sd, rtol=4 * error)
    # A normal's 5% point is 2.1 times as uncertain as its mean.
    gaps = (posterior.conf_int(0.1).T - np.array([STAN["5%"], STAN["95%"]])) / sd
    assert np.abs(gaps).max(axis=None) < 4 * 2.1 * error
    # The same check tells the posterior from the maximum of the likelihood.
    assert np.abs((model().fit().params - STAN["mean"]) / sd).max() > 4 * error


def test_predictions_average_over_the_draws(posterior):
    rows, draws = posterior.model.inputs.rows.take([0, 50]), posterior.draws.to_numpy()
    mean, phi = np.exp(draws[:, :5] @ rows.exog.T), np.exp(draws[:, 5:] @ rows.exog_scale.T)
    law, new = stats.gamma(1 / phi, scale=mean * phi), CPUS.iloc[[0, 50]]
    dispersion = posterior.get_prediction(new, which="dispersion")
    assert_allclose(dispersion.predicted_mean, phi.mean(axis=0))
    assert_allclose(dispersion.conf_int().T, np.quantile(phi, [0.025, 0.975], axis=0))
    assert_allclose(posterior.predict_quantiles(new, 0.9)[0.9], law.ppf(0.9).mean(axis=0))
    ends = posterior.get_prediction(new).conf_int(0.2, obs=True).T
    levels = [law.cdf(end).mean(axis=0) for end in ends]
    assert_allclose(levels, [[0.1, 0.1], [0.9, 0.9]], atol=4 * np.sqrt(0.09 / 20_000))


@pytest.mark.filterwarnings("ignore::plinkglm.InfluenceWarning")
def test_criteria_follow_their_definitions(posterior):
    rows, draws = posterior.model.inputs.rows, posterior.draws.to_numpy()[::5]
    mean, phi = np.exp(draws[:, :5] @ rows.exog.T), np.exp(draws[:, 5:] @ rows.exog_scale.T)

    def deviance(mean, phi):
        return -2 * stats.gamma.logpdf(rows.endog, 1 / phi, scale=mean * phi).sum(axis=-1)

    criteria, average = posterior.criteria(), deviance(mean, phi).mean()
    # The deviance has a standard deviation of 4, and each side averages thousands of draws.
    assert_allclose(criteria["EAIC"], average + 16, atol=0.4)
    assert_allclose(criteria["p_D"], average - deviance(mean.mean(0), phi.mean(0)), atol=0.4)


@pytest.mark.parametrize(
    "options",
    [{}, {"family": "gaussian"}, {"family": "inverse_gaussian", "dispersion_link": "precision"}],
)
def test_priors_scale_with_the_data(options):
    rescaled = CPUS.assign(perf=CPUS["perf"] * 1e6, mmax=CPUS["mmax"] / 1e3 + 1e5)
    one, other = (model(data, **options).fit_regularized() for data in (CPUS, rescaled))
    assert_allclose(other.predict_quantiles(q=0.9), 1e6 * one.predict_quantiles(q=0.9), rtol=1e-4)


def test_weights_given_as_a_column_of_the_data_are_found_in_new_rows():
    data = CPUS.assign(w=1.0 + CPUS.chmin)
    fit = plg.DoubleGLM.from_formula(MEAN, data, var_weights=data.w).fit(reml=True)
    least_squares = smf.wls(MEAN, data, weights=data.w).fit()
    expected = least_squares.get_prediction(data[:3], weights=data.w[:3].to_numpy())
    assert_allclose(fit.get_prediction(data[:3]).conf_int(obs=True), expected.conf_int(obs=True))


def test_a_mean_and_its_interval_need_no_covariate_of_the_dispersion():
    fit, new = model().fit(), CPUS[:2]
    whole, holed = (
        fit.get_prediction(rows).summary_frame() for rows in (new, new.assign(chmax=[np.nan, 32]))
    )
    assert_allclose(holed.iloc[:, :4], whole.iloc[:, :4])
    assert holed.obs_ci_lower.isna().tolist() == [True, False]
    assert_allclose(
        fit.get_prediction(new.drop(columns="chmax"), which="linear").predicted,
        np.log(whole.iloc[:, 0]),
    )


def test_rows_without_the_dispersions_columns_still_give_the_mean_and_say_what_is_missing():
    fit = plg.DoubleGLM.from_formula("perf ~ mmax", CPUS, dispersion_formula="~ cach").fit()
    prediction = fit.get_prediction(CPUS[["mmax"]][:2])
    assert_allclose(prediction.conf_int(), fit.get_prediction(CPUS[:2]).conf_int())
    with pytest.warns(UserWarning, match="left out.*no column 'cach'"):
        assert "obs_ci_lower" not in prediction.summary_frame()
    with pytest.raises(plg.InputError, match="no column 'cach'"):
        prediction.conf_int(obs=True)


@pytest.mark.parametrize("weights", ["w", 1.0 + CPUS.chmin.to_numpy()], ids=["name", "array"])
def test_a_new_response_is_not_given_a_prior_weight_by_guess(weights):
    data, new = CPUS.assign(w=1.0 + CPUS.chmin), CPUS[:3]
    fit = plg.DoubleGLM.from_formula(MEAN, data, var_weights=weights).fit()
    for which in ("mean", "dispersion"):
        assert_allclose(
            fit.predict(new.assign(w=np.nan), which=which), fit.predict(which=which)[:3]
        )
    given = fit.predict(new, which="variance", var_weights=data.w[:3])
    assert_allclose(given, fit.predict(which="variance")[:3])
    for call in (fit.predict_quantiles, fit.simulate):
        with pytest.raises(plg.InputError, match="Pass var_weights="):
            call(exog=new)
