"""Text as it comes from real files: the right factor, or an error with a remedy that works."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import plinkglm as plg

ROWS = pd.DataFrame({"y": [0, 1, 1, 0, 1] * 12, "x": np.sin(np.arange(60))})


def logit(formula, data):
    return plg.PowerLinkGLM.from_formula(formula, data, "logit")


@pytest.mark.parametrize(
    "levels",
    [
        ["0", "1", "2", "3+"],
        ["<18", "18-65", ">65"],
        ["1", "2", "3 or more"],
        ["1", "2", "3-5", "6+"],
        ["-", "+", "++"],
        ["DE", "NA", "US"],
        ["None", "mild", "unknown"],
    ],
)
def test_plain_factors_need_no_declaration(levels):
    data = ROWS.assign(k=np.resize(levels, 60))
    model = logit("y ~ k", data)
    assert model.exog_names == ["Intercept", *(f"k[T.{level}]" for level in sorted(levels)[1:])]
    assert_allclose(model.exog, logit("y ~ C(k)", data).exog)


@pytest.mark.parametrize(
    "levels", [["<5", "7", "12", "30"], ["<0.5", "0.7", "1.2"], ["0", "1", "2", "3+", "n/a"]]
)
def test_measurements_and_gaps_are_no_bands(levels):
    with pytest.raises(plg.InputError, match="looks like numbers"):
        logit("y ~ k", ROWS.assign(k=np.resize(levels, 60)))


@pytest.mark.parametrize("gap", ["NA ", "n.a.", "N/A", "-", "?", ".", "#N/A", "nan", "NULL"])
def test_a_missing_value_never_becomes_a_level_a_group_or_a_cluster(gap):
    data = ROWS.assign(g=np.resize(["north", "south", "west", gap], 60))
    with pytest.raises(plg.InputError, match=r"g has the level .* missing value.*C\(g\)"):
        logit("y ~ g", data)
    with pytest.raises(plg.InputError, match=r"missing value.*categorical"):
        plg.PowerLinkGLMM.from_formula("y ~ x + (1 | g)", data)
    with pytest.raises(plg.InputError, match=r"missing value.*categorical"):
        logit("y ~ x", data).fit(cov_type="cluster", cov_kwds={"groups": "g"})
    assert logit("y ~ C(g)", data).exog.shape == (60, 4)
    declared = data.astype({"g": "category"})
    assert plg.PowerLinkGLMM.from_formula("y ~ x + (1 | g)", declared).n_groups == 4


def test_the_advice_names_the_real_obstacle():
    text = "y;x\n0;0,5\n1;1,5\n0;n.a.\n1;2,5\n0;3,5\n?;1,0\n"

    def read(**options):
        return logit("y ~ x", pd.read_csv(io.StringIO(text), sep=";", **options))

    with pytest.raises(plg.InputError, match=r"na_values=\['\?'\]"):
        read()
    with pytest.raises(plg.InputError, match=r"such as 'n.a.'.*na_values=\['n.a.'\].*decimal=','"):
        read(decimal=",", na_values=["?"])
    assert read(decimal=",", na_values=["?", "n.a."]).exog[:, 1].tolist() == [0.5, 1.5, 2.5, 3.5]


@pytest.mark.parametrize("name", ["Card balance", "Income (USD)", "2nd dose"])
@pytest.mark.parametrize("term", ["{}", "center({})"])
def test_an_unquoted_name_is_pointed_out(name, term):
    data = ROWS.rename(columns={"x": name})
    with pytest.raises(plg.InputError) as error:
        logit("y ~ " + term.format(name), data)
    assert f"write `{name}`" in str(error.value)
    assert logit("y ~ " + term.format(f"`{name}`"), data).exog.shape == (60, 2)
