"""The oracles are scikit-learn, a search over every threshold, and one matrix worked by hand."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics as sk

from plinkglm import metrics
from plinkglm.exceptions import InputError

# Few distinct values, so that ties and empty cells are common.
LEVELS = st.sampled_from([0.0, 1e-30, 0.1, 0.25, 0.5, 0.6, 0.9, 1.0])
ROWS = st.lists(
    st.tuples(st.integers(0, 1), LEVELS, st.sampled_from([1.0, 0.0, 0.3, 7.0])),
    min_size=1,
    max_size=15,
).map(lambda rows: [np.array(column) for column in zip(*rows, strict=True)])


@settings(max_examples=60)
@given(ROWS, LEVELS, st.booleans())
def test_metrics_match_scikit_learn(rows, threshold, weighted):
    y, p, weights = rows
    assume(weights.any())
    weights = weights if weighted else None
    ours = metrics.classification_metrics(y, p, threshold, weights=weights)
    guess, options = (p >= threshold).astype(int), {"sample_weight": weights}
    with warnings.catch_warnings(action="ignore"):
        expected = {
            "ACC": sk.accuracy_score(y, guess, **options),
            "TPR": sk.recall_score(y, guess, **options),
            "TNR": sk.recall_score(y, guess, pos_label=0, **options),
            "PPV": sk.precision_score(y, guess, **options),
            "NPV": sk.precision_score(y, guess, pos_label=0, **options),
            "CSI": sk.jaccard_score(y, guess, **options),
            "F1": sk.f1_score(y, guess, **options),
            "MCC": sk.matthews_corrcoef(y, guess, **options),
            "KAPPA": sk.cohen_kappa_score(y, guess, labels=[0, 1], **options),
            "AUC": sk.roc_auc_score(y, p, **options),
            "average_precision": sk.average_precision_score(y, p, **options),
            "log_loss": sk.log_loss(y, p, labels=[0, 1], **options),
            "brier": sk.brier_score_loss(y, p, pos_label=1, **options),
        }
        matrix = sk.confusion_matrix(y, guess, labels=[0, 1], **options)
    assert ours[list(expected)].to_dict() == pytest.approx(expected, abs=1e-12, nan_ok=True)
    assert_allclose(metrics.confusion_matrix(y, p, threshold, weights=weights), matrix, atol=1e-12)


def test_metrics_that_scikit_learn_lacks():
    tp, fp, fn, tn = 20, 10, 5, 65
    ours = metrics.classification_metrics([1, 0, 1, 0], [1, 1, 0, 0], 0.5, weights=[tp, fp, fn, tn])
    by_chance = 30 * 25 / 100
    gilbert = (tp - by_chance) / (tp + fp + fn - by_chance)
    expected = {"SSI": 0.4, "FAITH": 0.525, "PDIF": 0.02, "SPDIF": 0.98, "GS": gilbert}
    expected |= {"SGS": (3 * gilbert + 1) / 4, "GM": np.sqrt(0.8 * 65 / 75)}
    assert ours[list(expected)].to_dict() == pytest.approx(expected)


@settings(max_examples=60)
@given(ROWS)
def test_no_threshold_beats_the_best(rows):
    y, p, weights = rows
    assume(weights @ y > 0 and weights @ (1 - y) > 0)
    scores = {
        threshold: metrics.classification_metrics(y, p, threshold, weights=weights)
        for threshold in [*np.unique(p), np.inf]
    }
    table = pd.DataFrame(scores).T
    table["PDIF"] *= -1
    for name in metrics.METRICS:
        best = metrics.best_threshold(y, p, name.lower(), weights=weights)
        assert table[name][best] == pytest.approx(table[name].max(), abs=1e-12), name
    cost = {t: weights @ np.where(y, 3 * (p < t), 2 * (p >= t)) for t in scores}
    cheapest = metrics.best_threshold(y, p, costs=(2, 3), weights=weights)
    assert cost[cheapest] == pytest.approx(min(cost.values()))
    assert metrics.best_threshold(y, p, weights=weights) in p


def test_a_function_as_the_metric():
    y, p = [0, 0, 0, 1, 1], [0.1, 0.2, 0.6, 0.4, 0.9]
    assert metrics.best_threshold(y, p, lambda tp, fp, fn, tn: tp / (tp + fp)) == 0.9
    assert metrics.best_threshold(y, p, lambda tp, fp, fn, tn: -abs(fp - 2)) == 0.2


def test_never_predicting_an_event_can_be_best():
    y, p = [1, 0, 0], [0.1, 0.2, 0.3]
    assert metrics.classification_metrics(y, p, "accuracy")["threshold"] == np.inf


@pytest.mark.parametrize("dtype", [bool, "boolean", "Int64", "category", object, float])
def test_any_storage_of_the_outcome(dtype):
    y, p = pd.Series([0, 1, 0, 1]), np.array([0.7, 0.9, 0.1, 0.3])
    expected = metrics.classification_metrics(y, p)
    assert metrics.classification_metrics(y.astype(dtype), p[:, None]).equals(expected)
    assert p.tolist() == [0.7, 0.9, 0.1, 0.3]


def test_imbalance():
    assert metrics.imbalance([0, 1], weights=[3, 2]) == 0.2
    assert metrics.imbalance([False, False]) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [1, 2]}, r"y\[1\] is 2"),
        ({"y": ["legit", "fraud"]}, "y must hold numbers"),
        ({"y": ["no", None]}, "missing values"),
        ({"y": [1, np.nan]}, "missing values"),
        ({"y": [0, 0]}, "needs both outcomes"),
        ({"y": [], "p": []}, "at least one row"),
        ({"p": [0.5, 1.5]}, r"p\[1\] is 1.5"),
        ({"p": [0.5]}, "p has 1 rows, but y has 2"),
        ({"p": np.eye(2)}, "the event alone"),
        ({"y": pd.Series([0, 1]), "p": pd.Series([0.9, 0.1], [1, 0])}, "different order"),
        ({"weights": [1, -1]}, "not negative"),
        ({"weights": [0, 0]}, "all 0"),
        ({"threshold": 50}, "threshold is 50"),
        ({"threshold": "AUC"}, "Choose one of"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        metrics.classification_metrics(**{"y": [0, 1], "p": [0.2, 0.8], **arguments})


@pytest.mark.parametrize(
    "options",
    [{"costs": (1, -1)}, {"costs": (0, 0)}, {"costs": 3}, {"costs": (1, 2), "metric": "F1"}],
)
def test_bad_costs(options):
    with pytest.raises(InputError, match="costs"):
        metrics.best_threshold([0, 1], [0.2, 0.8], **options)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_yes_and_no_are_outcomes_in_any_spelling(dtype):
    y, p = pd.Series(["no", " Yes", "N ", "TRUE", "y"], dtype=dtype), [0.1, 0.8, 0.6, 0.4, 0.9]
    expected = metrics.classification_metrics([0, 1, 0, 1, 1], p)
    pd.testing.assert_series_equal(metrics.classification_metrics(y, p), expected)
