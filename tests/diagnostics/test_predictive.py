import numpy as np
import pandas as pd
import pytest
from scipy import stats

import plinkglm as plg
from plinkglm.exceptions import InputError


@pytest.fixture(scope="module")
def fit():
    table = pd.DataFrame({"y": [1, 0], "n": [6, 24]})
    return plg.PowerLinkGLM.from_formula("y ~ 1", table, "logit", freq_weights="n").fit()


def test_p_values_match_the_binomial_and_count_ties(fit):
    check = fit.predictive_check(replications=4000, rng=0)
    exact = stats.binom.sf(5, 30, 0.2)
    assert check.pvalues["mean"] == pytest.approx(exact, abs=0.025)  # Three standard errors.
    # Below one half, the deviation of 0/1 values rises with their mean, ties included.
    assert check.pvalues["std"] == check.pvalues["mean"]


def test_a_custom_statistic_sees_what_the_mean_cannot(fit):
    def switches(y):
        return np.count_nonzero(np.diff(y))

    table = fit.predictive_check([switches, "zeros", lambda y: y[0]], rng=0).summary_frame()
    assert table["observed"].to_dict() == {"switches": 1, "zeros": 0.8, "statistic_3": 1}
    assert table.loc["switches", "pvalue"] > 0.99


def test_a_statistic_cannot_change_the_data(fit):
    def wipe(y):
        y[:] = 0
        return 0

    assert fit.predictive_check([wipe, "mean"], replications=5).observed["mean"] == 0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistic": "mode"}, "statistic must be"),
        ({"statistic": []}, "statistic must be"),
        ({"statistic": np.sort}, "one number"),
        ({"statistic": lambda y: np.nan}, "is NaN"),
        ({"replications": 0}, "replications must"),
    ],
)
def test_bad_options_are_named(fit, options, message):
    with pytest.raises(InputError, match=message):
        fit.predictive_check(**options)
