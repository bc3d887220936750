"""Whitening rows again, or borrowing them from another link, must change no answer."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import plinkglm as plg
from plinkglm.models.binary import glm

pytestmark = pytest.mark.filterwarnings("ignore::plinkglm.BoundaryWarning")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30_000, 3)), columns=["x", "z", "o"])
    frame["y"] = (rng.logistic(size=30_000) < frame.x - frame.z + frame.o - 2).astype(int)
    return frame.assign(year=2000 + frame.z)


@pytest.mark.parametrize("link", ["logit", "PL", "cauchit"])
@pytest.mark.parametrize("terms", ["x + z", "x + year + offset(o)", "0 + x + z"])
def test_a_design_that_is_partly_held_gives_the_same_fit(data, terms, link, monkeypatch):
    whole = plg.PowerLinkGLM.from_formula(f"y ~ {terms}", data, link).fit()
    monkeypatch.setattr(glm, "_LARGE_DESIGN", 0)
    model = plg.PowerLinkGLM.from_formula(f"y ~ {terms}", data, link)
    cells, fit = model.likelihood.nonevents, model.fit()
    assert 0 < cells.held.shape[1] < len(cells.counts)
    assert fit.llf == pytest.approx(whole.llf, abs=1e-8)
    assert_allclose([fit.params, fit.bse], [whole.params, whole.bse], rtol=1e-7)


@pytest.mark.parametrize("limit", [0, np.inf])
def test_one_row_among_many_still_separates(data, limit, monkeypatch):
    monkeypatch.setattr(glm, "_LARGE_DESIGN", limit)
    alone = data.assign(last=(data.index == data.index[-1]) * 1.0)
    with pytest.raises(plg.PerfectSeparationError, match="'last'"):
        plg.PowerLinkGLM.from_formula("y ~ x + last", alone, "logit").fit()


def test_compared_links_share_one_whitened_design_for_as_long_as_they_live(data):
    rows = data.head(500)
    fits = plg.compare_links("y ~ x + z", rows, ["logit", "probit"]).fits
    assert fits["logit"].model.likelihood.events is fits["probit"].model.likelihood.events
    assert_allclose(fits["logit"].params, smf.logit("y ~ x + z", rows).fit(disp=0).params)
    assert_allclose(fits["probit"].params, smf.probit("y ~ x + z", rows).fit(disp=0).params)
    held = weakref.ref(fits["logit"].model.likelihood.events.held)
    fits.clear()
    gc.collect()
    assert held() is None


def test_a_model_keeps_its_link_if_another_prepares_the_same_rows_meanwhile(data, monkeypatch):
    class Late(dict):
        """What a thread sees if it looks just before another one stores its likelihood."""

        def get(self, _):
            return None

    rows, links = data.head(500), ["logit", "probit"]
    monkeypatch.setattr(glm, "_PREPARED", Late())
    fits = plg.compare_links("y ~ x + z", rows, links, n_jobs=1).fits
    assert_allclose(fits["probit"].params, smf.probit("y ~ x + z", rows).fit(disp=0).params)
