import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import plinkglm as plg
from plinkglm import InputError, studies
from plinkglm.studies import Study, run_study
from plinkglm.studies.study import _kolmogorov_smirnov

LINK = plg.links.PowerLogit(3)


def normal(rng, n=16):
    return rng.normal(2.0, size=n)


def z_interval(sample, level):
    margin = stats.norm.isf((1 - level) / 2) / np.sqrt(len(sample))
    return sample.mean(), sample.mean() - margin, sample.mean() + margin


def binary(rng, n=300):
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": rng.binomial(1, LINK.inverse(1 + 1.5 * x))})


def mean_study(models=lambda sample: sample, replications=20, **options):
    defaults = {"estimands": {"mu": z_interval}, "truth": {"mu": 2}, "rng": 1}
    return run_study(normal, models, replications, **defaults | options)


def test_the_summary_matches_the_theory_of_a_shifted_normal_mean():
    row = mean_study(lambda sample: sample + 0.25, 1500, level=0.9).summary().iloc[0]
    # The error is N(1/4, 1/16), so its square has mean 1/8 and variance 6/256.
    z, root = stats.norm.isf(0.05), np.sqrt(1500)
    coverage = stats.norm.cdf(z - 1) - stats.norm.cdf(-z - 1)
    exact = {"bias": 0.25, "rmse": np.sqrt(1 / 8), "coverage": coverage}
    errors = [0.25, np.sqrt(6 / 256) / (2 * exact["rmse"]), np.sqrt(coverage * (1 - coverage))]
    for (name, value), error in zip(exact.items(), errors, strict=True):
        assert abs(row[name] - value) < 3 * error / root
        assert row[f"{name}_mcse"] == pytest.approx(error / root, rel=0.1)
    assert row["median_width"] == pytest.approx(z / 2)


def test_a_replication_does_not_depend_on_what_else_is_run():
    def noisy(sample, rng):
        sample += rng.normal()
        return sample

    small = mean_study({"noisy": noisy}, 3, scenarios=[{"n": 9}]).results
    large = mean_study({"other": noisy, "noisy": noisy}, 5, scenarios={"n": [4, 9]}).results
    same = large.query("n == 9 and model == 'noisy' and replication < 3").reset_index(drop=True)
    assert_frame_equal(same, small, check_exact=True)
    assert large["estimate"].is_unique


def test_failures_are_counted_and_keep_their_reasons():
    def picky(sample):
        if sample[0] > 2:
            raise ArithmeticError("too large")
        return sample

    models = {"picky": picky, "broken": lambda sample: sample.nothing, "fine": lambda s: s}
    estimands = {"mu": z_interval, "odd": lambda s: 1 / int(s[1] > 2), "first": lambda s: s[0]}
    with pytest.warns(RuntimeWarning, match=r"of 60 fits failed"):
        study = mean_study(models, estimands=estimands)
    summary = study.summary()
    large = (study.results.query("model == 'fine' and estimand == 'first'").estimate > 2).sum()
    row = summary.loc[("picky", "mu")]
    assert 0 < row["failed"] == large
    assert row["coverage_all"] == pytest.approx(row["coverage"] * (20 - large) / 20)
    assert summary.loc["broken"]["failed"].tolist() == [20]
    assert summary.loc[("fine", "mu"), "failed"] == 0 < summary.loc[("fine", "odd"), "failed"]
    assert (study.failures["error"] == "ArithmeticError: too large").sum() == large
    assert study.compare("picky", "fine").loc["mu", "failed"] == large
    reread = Study(pd.read_csv(io.StringIO(study.results.to_csv(index=False))))
    assert_frame_equal(reread.summary(), summary)


def test_a_generator_that_fails_fails_every_model():
    with pytest.warns(RuntimeWarning, match="4 of 4 fits.*ZeroDivisionError"):
        study = run_study(lambda rng: 1 / 0, {"a": abs, "b": abs}, 2)
    assert study.summary()["failed"].tolist() == [2, 2]


def test_alpha_and_marginal_effects_are_recorded_with_their_intervals():
    def truth(data):
        return {"alpha": 3, "AME(x)": 1.5 * LINK.inverse_deriv(1 + 1.5 * data.x).mean()}

    fits = []

    def model(data):
        fits.append(plg.PowerLinkGLM.from_formula("y ~ x", data).fit())
        return fits[-1]

    chosen = [studies.parameters, studies.shape, studies.marginal_effects, studies.criteria]
    study = run_study(binary, model, 8, truth=truth, estimands=chosen, level=0.9, rng=1)
    last = study.results.query("replication == 7").set_index("estimand")[["lower", "upper"]]
    assert_allclose(last.loc["alpha"], fits[-1].profile_alpha().conf_int(0.1))
    assert_allclose(last.loc["AME(x)"], fits[-1].get_margeff().conf_int(0.1).ravel())
    assert_allclose(last.loc["x"], fits[-1].conf_int(0.1).loc["x"])
    row = study.summary().loc[("model", "alpha")]
    assert row["warned"] == sum(fit.alpha_at_bound for fit in fits) > 0
    assert row["coverage"] == row["coverage_all"] > 0.5


def test_posteriors_and_statsmodels_fits_are_models_too():
    models = {
        "peer": lambda data: smf.logit("y ~ x", data).fit(disp=0),
        "bayes": lambda data, rng: plg.PowerLinkGLM.from_formula("y ~ x", data, "L").fit_bayes(
            ess=400, rng=rng
        ),
    }
    slopes = run_study(binary, models, 1, rng=1).results.query("estimand == 'x'")
    assert abs(np.ptp(slopes["estimate"])) < 0.3 * slopes["se"].min()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (True, {"e": [1, np.nan, np.nan, np.nan]}),
        ((1, 2), {"e": [1, 2, np.nan, np.nan]}),
        ({"a": (1, 0, 3), "b": (1, 2, 0, 3)}, {"a": [1, np.nan, 0, 3], "b": [1, 2, 0, 3]}),
        (pd.Series({"estimate": 1, "upper": 3}), {"e": [1, np.nan, np.nan, 3]}),
        (pd.DataFrame({"se": [2], "estimate": [1]}, ["a"]), {"a": [1, 2, np.nan, np.nan]}),
    ],
)
def test_the_forms_of_an_estimand(value, expected):
    results = mean_study(replications=1, estimands={"e": lambda fit: value}, truth=None).results
    assert results["estimand"].tolist() == list(expected)
    assert_allclose(results[["estimate", "se", "lower", "upper"]], list(expected.values()))


def test_two_models_are_compared_replication_by_replication():
    models = {
        link: lambda data, link=link: plg.PowerLinkGLM.from_formula("y ~ x", data, link).fit()
        for link in ["G", "RG"]
    }
    study = run_study(binary, models, 12, estimands=studies.classification, rng=1)
    table = study.compare("G", "RG")
    # With one covariate both links rank the rows alike.
    assert table.loc[["AUC", "KAPPA"], "ties"].tolist() == [1, 1]
    loss = study.results.query("estimand == 'log_loss'").pivot(index="replication", columns="model")
    first, second = loss["estimate", "G"], loss["estimate", "RG"]
    row = table.loc["log_loss"]
    assert row["wins"] == (first < second).mean() > 0.5
    assert row["losses"] == (first > second).mean()
    assert row["difference_mcse"] == pytest.approx(stats.sem(first - second))
    assert_allclose(row[["ks_statistic", "ks_pvalue"]], stats.ks_2samp(first, second)[:2])
    shares = study.ecdf("log_loss")
    assert_allclose(shares["G"], stats.ecdf(first).cdf.evaluate(shares.index))
    assert len(study.plot_ecdf("log_loss", Figure().subplots()).lines) == 2


@pytest.mark.parametrize(("n", "shift"), [(5, 0.0), (40, 0.5), (1000, 0.3), (30, 9.0)])
def test_the_kolmogorov_smirnov_test_is_scipys_exact_one(n, shift):
    first, second = np.random.default_rng(n).normal(size=(2, n)) + np.array([[0], [shift]])
    assert_allclose(_kolmogorov_smirnov(first, second), stats.ks_2samp(first, second)[:2])


def test_an_estimand_with_a_truth_is_won_by_the_smaller_error():
    study = mean_study({"near": lambda s: s, "far": lambda s: s + 9}, scenarios={"n": [9, 4]})
    assert study.compare("near", "far")["wins"].tolist() == [1, 1]
    assert study.summary().loc[(4, "far")].index.tolist() == ["mu"]
    assert study.ecdf("mu", n=4).shape == (40, 2)
    with pytest.raises(InputError, match="pass n= as one of 9, 4"):
        study.ecdf("mu")
    with pytest.raises(InputError, match="no model 'close'"):
        study.compare("close", "far")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replications": 0}, "positive whole number"),
        ({"replications": 10**9}, "limit"),
        ({"scenarios": {"size": [5]}}, "sets 'size', but no function"),
        ({"scenarios": {"n": [5, 5.0]}}, "read alike"),
        ({"scenarios": {"n": []}}, "none of them empty"),
        ({"scenarios": {"model": [1]}}, "Rename"),
        ({"models": {"a": "y ~ x"}}, "'a' must be a function"),
        ({"models": lambda data, link: data}, "'link'"),
        ({"truth": [2.0]}, "by name"),
        ({"level": 95}, "level must"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        mean_study(**options)


def test_a_truth_that_names_no_estimand_is_reported():
    with pytest.warns(RuntimeWarning, match="truth names 'mean'"):
        mean_study(truth={"mean": 2})


def test_prior_sensitivity_shows_each_refit_and_its_shift():
    model = plg.PowerLinkGLM.from_formula("y ~ x", binary(np.random.default_rng(1)), "logit")
    tight = plg.Priors(coef={"x": stats.norm(0, 0.01)})
    priors = {"default": None, "tight": tight, "wrong": plg.Priors(coef={"z": stats.norm()})}
    table = studies.prior_sensitivity(model, priors, rng=1, ess=300)
    slopes = table.xs("x", level="estimand")
    assert slopes["estimate"].iloc[0] == table.fits["default"].params["x"]
    assert abs(slopes.loc["tight", "estimate"]) < 0.02
    assert slopes.loc["tight", "shift"] < -5
    assert slopes["converged"].tolist() == [True, True, False]
    assert "'z'" in slopes.loc["wrong", "error"]
    assert plg.compare(table.fits).index[0] == "default"
