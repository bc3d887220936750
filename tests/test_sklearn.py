"""The classifier against scikit-learn's own checks, its logistic regression, and the models."""

import importlib
import pickle
import sys
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

import plinkglm as plg
from plinkglm.sklearn import PowerLinkClassifier

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(1200, 3)), columns=["a", "alpha", "Intercept"])
Y = RNG.random(1200) < special.expit(-5 + X.to_numpy() @ [3, -1, 0]) ** 0.5


@pytest.mark.parametrize("options", [{}, {"link": "RPN"}, {"alpha": 0.5, "fit_intercept": False}])
def test_passes_the_estimator_checks(options):
    known = {}
    if version("scikit-learn").startswith("1.6."):
        known["check_sample_weight_equivalence_on_dense_data"] = "It labels its two fits unalike."
    check_estimator(PowerLinkClassifier(**options), expected_failed_checks=known, on_skip=None)


# scikit-learn 1.10 replaces C by an argument that earlier releases lack.
@pytest.mark.filterwarnings("ignore:'C' was deprecated:FutureWarning")
def test_the_plain_logit_equals_logistic_regression():
    weights = np.random.default_rng(1).uniform(0, 2, len(Y))
    ours = PowerLinkClassifier("logit", method="ml").fit(X, Y, weights)
    theirs = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12).fit(X, Y, weights)
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-6)
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=1e-6)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-6)


def test_the_default_is_the_regularised_fit():
    design = np.column_stack([np.ones(len(X)), X])
    fit, classifier = plg.PowerLinkGLM(Y, design).fit_regularized(), PowerLinkClassifier().fit(X, Y)
    assert_allclose(classifier.predict_proba(X)[:, 1], fit.predict(), rtol=1e-8)
    eta = classifier.intercept_ + X @ classifier.coef_[0]
    assert_allclose(special.expit(eta) ** classifier.alpha_, fit.predict(), rtol=1e-8)
    assert_array_equal(classifier.feature_names_in_, X.columns)
    assert classifier.result_.get_margeff().names == ["a", "Q('alpha')", "Q('Intercept')"]


def test_the_bayesian_classifier_is_seeded_and_averages_over_draws():
    first, second = (
        PowerLinkClassifier(method="bayes", random_state=3).fit(X[:200], Y[:200]) for _ in range(2)
    )
    assert_array_equal(first.coef_, second.coef_)
    assert_allclose(first.predict_proba(X[:200])[:, 1], first.result_.predict())
    assert_allclose(first.alpha_, first.result_.draws["alpha"].median(), rtol=1e-4)


def test_a_tuned_threshold_is_the_best_on_the_training_rows():
    labels, weights = np.where(Y, "fraud", "clean"), np.arange(len(Y)) % 3
    classifier = PowerLinkClassifier(threshold="F1").fit(X, labels, weights)
    p = classifier.predict_proba(X)[:, 1]
    best = max(f1_score(Y, p >= cut, sample_weight=weights) for cut in p[Y])
    assert f1_score(labels, classifier.predict(X), pos_label="fraud", sample_weight=weights) == best
    assert_array_equal(classifier.predict(X) == "fraud", p > classifier.threshold_)
    assert_array_equal(classifier.decision_function(X) > 0, p > classifier.threshold_)


def test_works_in_a_pipeline_under_a_grid_search_and_pickles():
    frame = X.assign(g=np.array(list("uvw"))[np.arange(len(X)) % 3])
    # A full set of dummies is redundant beside the intercept, which the prior settles.
    columns = make_column_transformer((OneHotEncoder(), ["g"]), remainder="passthrough")
    search = GridSearchCV(
        Pipeline([("columns", columns), ("model", PowerLinkClassifier())]),
        {"model__link": ["power_logit", "probit", plg.links.PowerLogit(2.0)]},
        scoring="neg_log_loss",
        cv=3,
        error_score="raise",
    ).fit(frame, Y)
    assert -search.best_score_ < 0.75 * special.entr([Y.mean(), 1 - Y.mean()]).sum()
    restored = pickle.loads(pickle.dumps(search))
    assert_array_equal(restored.predict_proba(frame), search.predict_proba(frame))
    tuned = TunedThresholdClassifierCV(search.best_estimator_, cv=3).fit(frame, Y)
    assert tuned.best_threshold_ < 0.5


@pytest.mark.parametrize("link", ["power_logit", "cloglog", "RPC"])
def test_separated_wide_and_extreme_data_give_finite_answers(link):
    wide = np.column_stack(
        [np.arange(12.0), np.ones(12), np.random.default_rng(2).normal(size=(12, 15))]
    )
    classifier = PowerLinkClassifier(link).fit(wide, np.arange(12) > 8)
    assert np.isfinite(classifier.decision_function(wide * 1e6)).all()
    assert_allclose(classifier.predict_proba(wide * 1e6).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("options", "weights", "message"),
    [
        ({"method": "map"}, None, "method must be"),
        ({"method": "ml", "priors": "huayanay2023"}, None, "no priors"),
        ({"threshold": 50}, None, "between 0 and 1"),
        ({"threshold": "kapa"}, None, "kapa"),
        ({"fit_intercept": "no"}, None, "True or False"),
        ({}, Y * 1.0, "one class with any weight"),
        ({}, Y - 0.5, "negative"),
    ],
)
def test_bad_arguments_name_their_cause(options, weights, message):
    with pytest.raises(plg.InputError, match=message):
        PowerLinkClassifier(**options).fit(X, Y, weights)


def test_without_scikit_learn_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "plinkglm.sklearn")
    with pytest.raises(ImportError, match=r"plinkglm\[sklearn\]"):
        importlib.import_module("plinkglm.sklearn")
