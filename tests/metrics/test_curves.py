import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import calibration
from sklearn import metrics as sk

from plinkglm import metrics


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    p = rng.beta(1, 4, 500)
    return rng.binomial(1, p), p, rng.integers(0, 4, 500)


def test_roc_curve_matches_scikit_learn(rows):
    y, p, weights = rows
    expected = sk.roc_curve(y, p.round(2), sample_weight=weights, drop_intermediate=False)
    curve = metrics.roc_curve(y, p.round(2), weights=weights)
    assert_allclose(curve[["FPR", "TPR", "threshold"]].T, expected)


def test_precision_recall_curve_matches_scikit_learn(rows):
    y, p, weights = rows
    precision, recall, thresholds = sk.precision_recall_curve(y, p.round(2), sample_weight=weights)
    curve = metrics.precision_recall_curve(y, p.round(2), weights=weights)
    assert_allclose(curve.T, [thresholds, precision[:-1], recall[:-1]])


def test_threshold_curve_holds_the_metrics_at_each_threshold(rows):
    y, p, _ = rows
    row = metrics.threshold_curve(y, p).iloc[300]
    assert_allclose(row, metrics.classification_metrics(y, p, row["threshold"])[row.index])


def test_calibration_curve_matches_scikit_learn_and_scipy(rows):
    y, p, _ = rows
    curve = metrics.calibration_curve(y, p)
    expected = calibration.calibration_curve(y, p, n_bins=10, strategy="quantile")
    assert_allclose(curve[["observed", "predicted"]].T, expected)
    last = curve.iloc[-1]
    interval = stats.binomtest(round(50 * last["observed"]), 50).proportion_ci(method="wilson")
    assert_allclose(last[["lower", "upper"]], interval)


def test_calibration_weights_repeat_rows(rows):
    y, p, weights = rows
    repeated = metrics.calibration_curve(y.repeat(weights), p.repeat(weights))
    assert_allclose(metrics.calibration_curve(y, p, weights=weights), repeated)
