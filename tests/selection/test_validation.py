import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold

import plinkglm as plg
from plinkglm import InputError, compare, compare_links
from plinkglm.design import read_arrays
from plinkglm.selection.folds import split

K = pd.DataFrame({"x": [0, 1, 2], "hits": [2, 3, 9], "misses": [8, 7, 1]})


def test_scores_match_a_loop_over_statsmodels_and_scikit_learn(data):
    splitter = StratifiedKFold(3, shuffle=True, random_state=0)
    p, called = pd.DataFrame(0.0, data.index, ["logit", "probit"]), np.zeros(len(data), dtype=int)
    for train, test in splitter.split(data, data.y):
        for name in ["probit", "logit"]:
            fit = getattr(smf, name)("y ~ x + f", data.iloc[train]).fit(disp=0)
            p.loc[test, name] = fit.predict(data.iloc[test])
        seen = fit.predict()
        called[test] = p.logit[test] >= plg.metrics.best_threshold(data.y[train], seen, "F1")
    table = compare_links("y ~ x + f", data, list(p), cv=splitter, threshold="F1")
    expected = {
        "log_loss": metrics.log_loss(data.y, p.logit),
        "brier": metrics.brier_score_loss(data.y, p.logit),
        "AUC": metrics.roc_auc_score(data.y, p.logit),
        "F1": metrics.f1_score(data.y, called),
        "TPR": metrics.recall_score(data.y, called),
        "PPV": metrics.precision_score(data.y, called),
        "KAPPA": metrics.cohen_kappa_score(data.y, called),
    }
    assert_allclose(table.loc["logit", list(expected)].tolist(), list(expected.values()), 1e-7)
    assert table["log_loss"].is_monotonic_increasing
    first, second = (-stats.bernoulli.logpmf(data.y, p[name]) for name in table.index)
    assert_allclose(table["delta_log_loss_se"], [0, stats.sem(second - first)], rtol=1e-5)

    pairs = list(splitter.split(data, data.y))
    twice = compare_links("y ~ x + f", data, list(p), cv=pairs * 2, threshold="F1")
    assert_allclose(twice["delta_log_loss_se"], table["delta_log_loss_se"])


def test_sampling_weights_weigh_the_fits_and_the_scores(data):
    weights, folds, p = np.exp(data.w), np.arange(600) % 2, np.zeros(600)
    for held in (folds == 0, folds == 1):
        options = {"family": sm.families.Binomial(), "var_weights": weights[~held]}
        p[held] = smf.glm("y ~ x", data[~held], **options).fit().predict(data[held])
    table = compare_links("y ~ x", data, "logit", cv=folds, sampling_weights=1000 * weights)
    expected = metrics.log_loss(data.y, p, sample_weight=weights)
    assert table["log_loss"].item() == pytest.approx(expected)


def test_counts_weights_and_rows_give_the_same_leave_one_out():
    weighted = K.melt("x", var_name="y", value_name="n").assign(y=lambda d: d.y == "hits")
    rows = weighted.loc[weighted.index.repeat(weighted.n)]
    options = {"links": ["L", "RG"], "cv": 30}
    tables = [
        compare_links("y ~ x", rows, **options),
        compare_links("y ~ x", weighted, freq_weights="n", **options),
        compare_links("hits + misses ~ x", K, **options),
    ]
    columns = ["log_loss", "delta_log_loss_se", "brier"]
    for table in tables[1:]:
        assert_allclose(table[columns], tables[0][columns], rtol=1e-6)


@settings(max_examples=25)
@given(
    counts=st.lists(st.tuples(st.integers(1, 9), st.integers(1, 40)), min_size=3, max_size=8),
    size=st.integers(2, 6),
)
def test_folds_share_out_every_trial_and_balance_the_events(counts, size):
    inputs = read_arrays(counts, np.arange(len(counts)), binary=True)
    units, folds, _ = split([inputs], size, None, 0)
    tested = np.array([np.bincount(f.lots, f.tested, len(units.row)) for f in folds])
    assert (tested.sum(axis=0) == units.count).all()
    assert np.ptp(tested @ units.response) <= 1
    assert np.ptp(tested.sum(axis=1)) <= 1


def test_billions_of_trials_and_fractional_weights_are_split():
    huge = compare_links("hits + misses ~ x", K * [1, 1e9, 1e9], "L", cv=3, rng=1)
    p = huge.best.predict()
    assert huge["log_loss"].item() == pytest.approx(
        -(K.hits @ np.log(p) + K.misses @ np.log1p(-p)) / 30
    )
    inputs = read_arrays([0, 1] * 4, np.arange(8), binary=True, freq_weights=np.full(8, 2.5))
    assert [fold.tested.tolist() for fold in split([inputs], 2, None, 0).folds] == [[2.5] * 4] * 2


def test_a_rare_level_that_a_training_fold_lacks_or_separates_is_still_predicted(data):
    rare = data.assign(fold=np.arange(600) % 3)
    first = rare.groupby(["fold", "y"]).head(1).set_index(["fold", "y"], append=True).index
    row = {(fold, y): label for label, fold, y in first}
    rare.loc[[row[0, 0], row[0, 1]], "f"] = "Z"  # The reference level, absent from one fold.
    rare.loc[[row[1, 1], row[2, 0]], "f"] = "s"  # Separated in the two others.
    links = ["L", "PL", "RPL"]
    table = compare_links("y ~ x + z + f", rare, links, cv="fold")
    usual = compare_links("y ~ x + z + f", data, links, cv=rare.fold)
    assert table["note"].str.contains("3 of 3 folds had no finite maximum").all()
    assert not usual["note"].str.contains("no finite maximum").any()
    # Four rows of 600 changed level, and each can lose a few units of log likelihood.
    assert_allclose(table["log_loss"][usual.index], usual["log_loss"], atol=4 * 3 / 600)


def test_an_outcome_predicted_to_be_impossible_is_capped_and_noted(data):
    outlier = data.copy()
    outlier.loc[0, ["x", "y"]] = 50.0, 0
    row = compare_links("y ~ x", outlier, "RG", cv=[(np.arange(1, 600), [0])]).iloc[0]
    assert row["log_loss"] == pytest.approx(metrics.log_loss([0], [1.0], labels=[0, 1]))
    assert "impossible" in row["note"]


def test_mixed_models_predict_whole_new_groups_by_the_population_average(data):
    formula = "grouped ~ x + (1 | g)"
    model = plg.PowerLinkGLMM.from_formula(formula, data, "logit")
    units, folds, _ = split([model.inputs], 3, None, 1)
    groups = [data.g[fold.lots].unique() for fold in folds]
    assert sorted(np.concatenate(groups)) == list(range(60))
    assert np.ptp([units.response[fold.lots].sum() for fold in folds]) <= 10

    p, called = np.zeros(600), np.zeros(600, dtype=int)
    for held in (data.g % 2 == 0, data.g % 2 == 1):
        fit = plg.PowerLinkGLMM.from_formula(formula, data[~held], "logit").fit()
        p[held] = fit.predict(data[held], level="marginal")
        seen = fit.predict(level="marginal")
        called[held] = p[held] >= plg.metrics.best_threshold(data.grouped[~held], seen)
    row = compare_links(formula, data, "logit", cv=data.g % 2).iloc[0]
    assert row["log_loss"] == pytest.approx(metrics.log_loss(data.grouped, p))
    assert row["KAPPA"] == pytest.approx(metrics.cohen_kappa_score(data.grouped, called))
    within = compare_links(formula, data, "logit", cv=np.arange(600) % 2).iloc[0]
    assert within["log_loss"] < row["log_loss"]


def test_groups_that_are_held_out_together_are_the_unit_of_the_standard_error(data):
    copies = data.iloc[:200].loc[lambda d: d.index.repeat(3)].rename_axis("person").reset_index()
    options = {"links": ["L", "RG"], "cv": 3, "cv_groups": "person", "rng": 1}
    repeated = compare_links("y ~ x", copies, **options)
    single = compare_links("y ~ x", copies.iloc[::3], **options)
    assert_allclose(repeated["delta_log_loss_se"], single["delta_log_loss_se"], rtol=1e-5)


def test_a_double_glm_is_scored_by_its_predictive_density(data):
    fits = {d: plg.DoubleGLM.from_formula("size ~ x", data, d).fit() for d in ["~ 1", "~ z"]}
    folds, losses, errors = np.arange(600) % 3, [], []
    for held in range(3):
        peer = sm.OLS.from_formula("size ~ x", data[folds != held]).fit()
        errors += list(data["size"][folds == held] - peer.predict(data[folds == held]))
        losses += list(-stats.norm.logpdf(errors[-200:], scale=np.sqrt(peer.ssr / 400)))
    table = compare(fits, cv=folds)
    assert table.index.tolist() == ["~ z", "~ 1"]
    assert table.loc["~ 1", "log_loss"] == pytest.approx(np.mean(losses))
    assert table.loc["~ 1", "rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_a_posterior_is_validated_by_sampling_each_fold(data):
    options = {"links": "L", "cv": 2, "rng": 1}
    bayes = compare_links("y ~ x", data, method="bayes", ess=200, **options)
    # With 300 training rows and two coefficients, the prior matters little.
    expected = compare_links("y ~ x", data, **options)["log_loss"]
    assert_allclose(bayes["log_loss"], expected, rtol=0.005)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "from 2 to 600"),
        ({"cv": 61, "cv_groups": "g"}, "61 folds of 60 groups"),
        ({"cv": 0.2}, "number of folds"),
        ({"cv": "y"}, "every row of one outcome"),
        ({"cv": "fold"}, "must name a column"),
        ({"cv": "f", "cv_groups": "g"}, "leave out cv_groups"),
        ({"cv": [0, 1, None] * 200}, "missing in 200"),
        ({"cv": [([0, 1], [700])]}, "among the 600 rows"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "others to test"),
        ({"cv": iter([])}, "no folds"),
    ],
)
def test_bad_folds_are_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        compare_links("y ~ x", data, **options)
