import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import plinkglm as plg
from plinkglm.arrays import Rows
from plinkglm.bayes.pointwise import Draws
from plinkglm.diagnostics.envelopes import Options, cumulative_envelope, quantile_envelope
from plinkglm.estimation.newton import maximize
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.binary import BinaryLikelihood
from plinkglm.links import get_link


def sample(link, size, seed, trials=1, bend=0.0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(size, 2)), columns=["x", "z"])
    eta = -0.5 + 1.5 * data["x"] + 0.7 * data["z"] + bend * data["z"] ** 2
    events = rng.binomial(trials, link.inverse(eta))
    return data.assign(y=events, rest=trials - events)


def fitted(data, link="logit"):
    return plg.PowerLinkGLM.from_formula("y + rest ~ x + z", data, link).fit()


def test_the_running_sum_flags_a_wrong_link_on_single_trials_and_passes_the_right_one():
    data = sample(get_link("power_cauchit", 3), 2000, seed=0)
    wrong, right = (fitted(data, link).envelope(rng=1) for link in ("logit", "power_cauchit"))
    assert wrong.outside and wrong.pvalue < 0.01
    assert not right.outside


def test_the_normal_envelope_flags_a_wrong_link_on_counts():
    data = sample(get_link("loglog"), 30, seed=0, trials=300)
    wrong, right = (
        fitted(data, link).envelope("quantile", simulations=39, rng=1)
        for link in ("logit", "loglog")
    )
    assert wrong.outside and not right.outside


@pytest.mark.parametrize(("kind", "size", "trials"), [("cumulative", 300, 1), ("quantile", 8, 40)])
def test_p_values_are_uniform_under_the_true_model(kind, size, trials):
    """Without allowing for the fit they would crowd near 1, and nothing would be flagged."""
    pvalues = []
    for seed in range(60):
        fit = fitted(sample(get_link("logit"), size, seed, trials))
        envelope = fit.envelope(kind, level=0.8, simulations=9, rng=seed + 100)
        frame = envelope.frame
        assert envelope.outside != frame["observed"].between(frame["lower"], frame["upper"]).all()
        pvalues.append(envelope.pvalue)
    # Uniform on 0.1, ..., 1 has mean 0.55, and the mean of 60 has a standard error of 0.037.
    assert np.mean(pvalues) == pytest.approx(0.55, abs=0.11)


def test_a_weighted_case_control_sample_keeps_uniform_p_values():
    pvalues = []
    for seed in range(60):
        data, rng = sample(get_link("logit"), 2000, seed), np.random.default_rng(seed + 100)
        data = data[(data["y"] == 1) | (rng.random(2000) < 0.25)].astype(float)
        exog, y = data.assign(one=1.0)[["one", "x", "z"]].to_numpy(), data["y"].to_numpy()
        rows = Rows(exog, y, sampling_weights=4 - 3 * y)
        likelihood = BinaryLikelihood.build(get_link("logit").family, 1.0, rows)
        point = Draws(likelihood.regression, maximize(likelihood, likelihood.start()).theta[None])
        options = Options([], 0.8, 9, rng)
        pvalues.append(cumulative_envelope(point, rows, None, options).pvalue)
    assert np.mean(pvalues) == pytest.approx(0.55, abs=0.11)
    with pytest.raises(InputError, match="sampling_weights"):
        quantile_envelope(point, likelihood, options)


def test_summing_along_a_variable_finds_the_one_whose_effect_bends():
    fit = fitted(sample(get_link("logit"), 1500, seed=0, bend=0.4))
    assert fit.envelope(along="z", rng=1).outside
    assert not fit.envelope(along="x", rng=1).outside


def test_the_curve_is_the_running_sum_of_observed_minus_fitted_events():
    beetles = plg.datasets.load_beetles()
    fit = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles, "probit").fit()
    counts = beetles.melt("logdose", ["killed", "survived"], "fate", "n")
    weighted = plg.PowerLinkGLM.from_formula(
        "fate ~ logdose", counts, "probit", event="killed", freq_weights="n"
    )
    frame = fit.envelope(rng=1).frame
    errors = fit.resid_response * (beetles["killed"] + beetles["survived"])
    assert_allclose(frame["observed"], errors.cumsum(), atol=1e-5)
    assert_allclose(weighted.fit().envelope(rng=1).frame, frame, atol=1e-6)


def test_a_saturated_model_has_no_running_sum():
    data = sample(get_link("logit"), 100, seed=0)
    with pytest.raises(InputError, match="nothing to check"):
        plg.PowerLinkGLM.from_formula("y ~ I(x > 0)", data, "logit").fit().envelope()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "qq"}, "kind must be"),
        ({"level": 95}, "level must"),
        ({"simulations": 10}, "from 19"),
        ({"along": "w"}, "found 'w'"),
        ({"kind": "quantile", "along": "x"}, "cumulative"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        fitted(sample(get_link("logit"), 100, seed=0)).envelope(**options)


def dependent(seed, serial):
    """A marginal probit whose errors and covariates are shared by neighbouring rows."""
    rng = np.random.default_rng(seed)
    if serial:
        shared = np.array(
            [np.convolve(rng.normal(size=1203), np.ones(4) / 2, "valid") for _ in "xe"]
        )
    else:
        shared = rng.normal(size=(2, 100)).repeat(12, axis=1)
    y = shared[0] + 0.9 * shared[1] + 0.19**0.5 * rng.normal(size=1200) > 0.3
    return pd.DataFrame({"y": y, "x": shared[0], "id": np.arange(1200) // 12})


@pytest.mark.parametrize(
    ("cov_type", "keywords"), [("cluster", {"groups": "id"}), ("HAC", {"maxlags": 12})]
)
def test_the_running_sum_keeps_uniform_p_values_under_the_fits_dependence(cov_type, keywords):
    pvalues = []
    for seed in range(60):
        model = plg.PowerLinkGLM.from_formula("y ~ x", dependent(seed, cov_type == "HAC"), "probit")
        fit = model.fit(cov_type=cov_type, cov_kwds=keywords)
        pvalues.append(fit.envelope(level=0.8, simulations=9, rng=seed).pvalue)
    assert np.mean(pvalues) == pytest.approx(0.55, abs=0.11)
    with pytest.raises(InputError, match="independent rows"):
        fit.envelope("quantile")


def test_a_clustered_running_sum_still_finds_a_wrong_link_and_counts_repeats_as_rows():
    data = sample(get_link("power_cauchit", 3), 2000, seed=0).assign(id=np.arange(2000) // 5, w=2)
    weighted, repeated = (
        plg.PowerLinkGLM.from_formula("y ~ x + z", rows, "logit", **options)
        .fit(cov_type="cluster", cov_kwds={"groups": "id"})
        .envelope(rng=1)
        for rows, options in [(data, {"freq_weights": "w"}), (pd.concat([data, data]), {})]
    )
    assert weighted.pvalue < 0.01
    assert_allclose(weighted.frame, repeated.frame, atol=1e-6)


def test_a_mixed_fits_clusters_reach_its_running_sum():
    toenail = plg.datasets.load_toenail()
    model = plg.PowerLinkGLMM.from_formula("severe ~ time + (1 | patient)", toenail, "logit")
    envelopes = [
        model.fit(cov_type="cluster", cov_kwds={"groups": toenail.patient // size}).envelope(rng=1)
        for size in (1, 3)
    ]
    one, three = (envelope.frame for envelope in envelopes)
    assert_allclose(one.observed, three.observed)
    assert not np.allclose(one.upper, three.upper)
