"""A call that is nearly right gets told what to write, and a name is never mistaken."""

import numpy as np
import pytest

import plinkglm as plg
from tests.panel import glm, panel

DATA = panel().assign(unit=lambda data: np.arange(len(data)) % 20)


@pytest.mark.parametrize(
    ("kind", "option", "advice"),
    [
        (plg.PowerLinkGLMM, "sampling_weights", "give the weights to PowerLinkGLM"),
        (plg.PowerLinkGLM, "weights", "freq_weights repeat a row"),
        (plg.PowerLinkGLM, "family", "choose its link with link="),
        (plg.PowerLinkGLM, "groups", "need PowerLinkGLMM"),
        (plg.DoubleGLM, "scale_formula", "has dispersion_formula"),
        (plg.DoubleGLM, "ofset", "Did you mean 'offset'"),
    ],
)
def test_foreign_keywords_of_a_model(kind, option, advice):
    with pytest.raises(TypeError, match=f"{kind.__name__}.*no option '{option}'.*{advice}"):
        kind.from_formula("y ~ x", DATA, **{option: "x"})
    with pytest.raises(TypeError, match=f"no option '{option}'"):
        kind(DATA.y, DATA.x, **{option: "x"})


def test_foreign_keywords_of_fits_and_predictions():
    model = glm(DATA)
    with pytest.raises(TypeError, match="Priors"):
        model.fit_regularized(alpha=1)
    with pytest.raises(TypeError, match="which='linear'"):
        model.fit().predict(DATA, linear=True)


def test_a_prediction_without_groups_points_to_the_marginal_one():
    model = plg.PowerLinkGLMM.from_formula("y ~ x + (1 | unit)", DATA, "logit")
    with pytest.raises(plg.InputError, match=r"no column 'unit'.*level='marginal'"):
        model.predict([0, 1, 1], {"x": [0.0]})


def test_constraints_take_backticks_and_keep_alpha_for_the_link():
    data = DATA.assign(alpha=DATA.z, **{"my x": DATA.x})
    fit = glm(data, "`my x` + Q('alpha')").fit()
    assert fit.t_test("`my x` = 0").tvalue.item() == pytest.approx(fit.tvalues.iloc[1])
    assert fit.t_test("Q('alpha') = 0").tvalue.item() == pytest.approx(fit.tvalues.iloc[2])
    with pytest.raises(plg.InputError, match="'alpha', which is no parameter"):
        fit.t_test("alpha = 1")


def test_an_overflowing_alpha_is_impossible_in_silence():
    model = plg.PowerLinkGLM([0, 1, 0, 1], [[1, 0], [1, 1], [1, 2], [1, 3]])
    assert model.loglikeobs([0, 1, 800]).tolist() == [0, -np.inf, 0, -np.inf]


@pytest.mark.parametrize("options", [{}, {"scale_formula": "~ z"}])
def test_an_offset_for_predictions_alone_is_applied_or_refused(options):
    def fit(**more):
        return plg.PowerLinkGLM.from_formula("y ~ x", DATA, "logit", **options, **more).fit()

    new = {"x": [0.5], "z": 0.0}
    with pytest.raises(plg.InputError, match="build the model with offset=0"):
        fit().predict(new, offset=1.0)
    eta = fit().predict(new, which="linear").item() + 1
    assert fit(offset=0).predict(new, offset=1.0).item() == pytest.approx(1 / (1 + np.exp(-eta)))
