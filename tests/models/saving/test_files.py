"""Files and pickles: other processes, failures, and what users put in their models."""

import copy
import datetime
import io
import json
import os
import pickle
import stat
import subprocess
import sys
import zipfile

import joblib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal, assert_series_equal
from scipy import stats

import plinkglm as plg
from plinkglm.models.saving import archive
from tests.models.saving.kinds import DATA, GLM, NEW, Double, fitted, plain, reloaded, saved

SCRIPT = """
import pickle, sys
import joblib
import plinkglm as plg

new = pickle.load(open("new.pickle", "rb"))
fits = [plg.load("fit.plg", {"bend": lambda x: x**3}), joblib.load("fit.joblib")]
fits += pickle.loads(open("fits.pickle", "rb").read())
fits.append(fits.pop().fit())
sys.stdout.buffer.write(pickle.dumps([fit.predict(new) for fit in fits]))
"""


def test_a_new_process_predicts_the_same_at_its_top_level(tmp_path):
    def bend(x):
        return x**3

    fit = GLM("y ~ center(x) + bend(z) + f", DATA, "logit").fit()
    others = [fitted("mixed_posterior"), fitted("reml")]
    fit.save(tmp_path / "fit.plg")
    joblib.dump(fit, tmp_path / "fit.joblib")
    (tmp_path / "fits.pickle").write_bytes(pickle.dumps([*others, fit.model]))
    NEW.to_pickle(tmp_path / "new.pickle")
    paths = os.pathsep.join([os.path.dirname(plg.__path__[0]), *sys.path])
    run = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": paths}}
    found = pickle.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], **run))
    for predicted, original in zip(found, [fit, fit, *others, fit], strict=True):
        assert_series_equal(predicted, original.predict(NEW))


@pytest.mark.parametrize("kind", ["regularized", "mixed_posterior", "double"])
def test_a_pickle_names_nothing_internal(kind):
    named = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(fitted(kind)))).load()
    assert {name for name in named if not name.startswith("numpy.")} == {"plinkglm.load"}


def test_pickling_prepares_no_likelihood_and_draws_no_effects():
    fit = pickle.loads(pickle.dumps(fitted("ml")))
    fit.predict(NEW)
    assert "likelihood" not in vars(fit.model)
    posterior = copy.copy(fitted("mixed_posterior"))
    vars(posterior).pop("_effects", None)
    sent = pickle.loads(pickle.dumps(posterior))
    assert "_effects" not in vars(posterior)
    assert_frame_equal(sent.random_effects, fitted("mixed_posterior").random_effects)


def test_a_copy_keeps_the_other_columns_and_a_pickle_explains_their_absence():
    model, clustered = plain("logit"), {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
    other = copy.deepcopy(model)
    assert not np.shares_memory(other.exog, model.exog)
    assert_series_equal(other.fit(**clustered).bse, model.fit(**clustered).bse)
    with pytest.raises(plg.InputError, match=r"only the columns that it uses.*data\['firm'\]"):
        pickle.loads(pickle.dumps(model)).fit(**clustered)


def test_the_file_is_strict_json_and_plain_arrays():
    content = saved(fitted("scale"))
    assert content == saved(fitted("scale"))
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        first, *rest = file.namelist()
        document = json.loads(file.read(first), parse_constant=pytest.fail)
        kinds = {np.load(file.open(name), allow_pickle=False).dtype.kind for name in rest}
    assert (document["format"], document["version"]) == ("plinkglm", 1)
    assert kinds <= set("bif")


@settings(max_examples=30)
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("abc"), inner),
        max_leaves=10,
    )
)
def test_any_plain_state_comes_back(value):
    archive.write(archive.stamped({"value": value}), file := io.BytesIO())
    assert archive.read(io.BytesIO(file.getvalue()))["value"] == value


@settings(max_examples=40)
@given(st.floats(0, 1, exclude_max=True))
def test_a_truncated_file_is_refused(share):
    content = saved(fitted("firth"))
    with pytest.raises(plg.InputError, match="truncated or damaged"):
        plg.load(io.BytesIO(content[: int(share * len(content))]))


@settings(max_examples=60)
@given(st.floats(0, 1, exclude_max=True))
def test_a_changed_byte_is_noticed_or_harmless(share):
    fit = fitted("bound")
    content = bytearray(saved(fit))
    content[int(share * len(content))] ^= 0x55
    try:
        loaded = plg.load(io.BytesIO(content))
    except plg.InputError:
        return
    assert saved(loaded) == saved(fit)


def rewritten(**changes):
    state = archive.read(io.BytesIO(saved(fitted("firth"))))
    archive.write(state | changes, file := io.BytesIO())
    return file.getvalue()


def npz():
    np.savez(file := io.BytesIO(), x=np.ones(3))
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: rewritten(version=2, written_by="9.0"), "version 2, from plinkglm 9.0.*Upgrade"),
        (lambda: rewritten(format="other"), "not written by plinkglm"),
        (lambda: rewritten(model={}), "truncated or damaged"),
        (npz, "not written by plinkglm"),
        (lambda: b"x,y\n1,2\n", "not written by plinkglm"),
        (lambda: pickle.dumps(fitted("firth")), "is a pickle"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, content, message):
    (path := tmp_path / "fit.plg").write_bytes(content())
    with pytest.raises(plg.InputError, match=rf"fit\.plg' .*{message}"):
        plg.load(path)


def test_a_newer_pickle_is_refused():
    load, (state, own) = fitted("firth").__reduce__()
    with pytest.raises(plg.InputError, match="Upgrade plinkglm"):
        load(state | {"version": 2}, own)


@pytest.mark.parametrize("failure", [OSError("disk full"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch, failure):
    def fail(*args, **kwargs):
        raise failure

    fitted("firth").save(path := tmp_path / "fit.plg")
    before = path.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(type(failure)):
        fitted("ml").save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_permissions_and_links_are_those_of_an_ordinary_write(tmp_path):
    fit, path, link, usual = fitted("firth"), *(tmp_path / name for name in "abc")
    fit.save(str(path))
    usual.touch()
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o600)
    link.symlink_to(path)
    fitted("reml").save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert plg.load(path).reml


def test_bad_destinations(tmp_path):
    fit = fitted("firth")
    with pytest.raises(FileNotFoundError, match=r"No such folder.*absent"):
        fit.save(tmp_path / "absent" / "fit.plg")
    with pytest.raises(OSError, match=tmp_path.name):
        fit.save(tmp_path)
    with pytest.raises(plg.InputError, match="mode 'wb', not a StringIO"):
        fit.save(io.StringIO())
    with pytest.raises(plg.InputError, match="mode 'rb', not a bytes"):
        plg.load(saved(fit))


def test_later_changes_to_the_users_frame_do_not_matter():
    data = DATA.copy()
    fit = GLM("y ~ center(x)", data, "logit").fit()
    expected = fit.predict(NEW), fit.get_margeff().margeff
    data.loc[:, "x"] = 100.0
    loaded = reloaded(fit)
    assert_series_equal(loaded.predict(NEW), expected[0])
    assert_array_equal(loaded.get_margeff().margeff, expected[1])


class Triangle(stats.rv_continuous):
    def _pdf(self, x):
        return (2 - abs(x)) / 4

    def _ppf(self, q):
        return stats.triang.ppf(q, 0.5, -2, 4)


class OwnLink(plg.links.PowerLogit):
    name = "own"


class OwnModel(plg.PowerLinkGLM):
    pass


def cube(x):
    return x**3


PRIOR, LINK = Triangle(a=-2, b=2)(), sm.families.links.NegativeBinomial(0.01)


@pytest.mark.parametrize(
    ("fit", "name", "value"),
    [
        (lambda: GLM("y ~ cube(x)", DATA, "logit").fit(), "cube", cube),
        (lambda: plain(OwnLink(2)).fit(), "model.link", OwnLink(2)),
        (lambda: OwnModel.from_formula("y ~ x", DATA, "logit").fit(), "model.class", OwnModel),
        (
            lambda: Double("c ~ x", DATA, family="gamma", link=LINK).fit(),
            "model.link",
            LINK,
        ),
        (lambda: plain().fit_regularized(plg.Priors(log_alpha=PRIOR)), "priors.log_alpha", PRIOR),
    ],
)
def test_a_users_own_objects_are_asked_for_by_name(fit, name, value):
    fit = fit()
    with pytest.raises(plg.InputError, match=f"namespace={{'{name}': "):
        reloaded(fit)
    loaded = plg.load(io.BytesIO(saved(fit)), {name: value})
    for each in (loaded, pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit)):
        assert type(each.model) is type(fit.model)
        assert str(each.summary()) == str(fit.summary())
        each.remove_data()
        assert_series_equal(each.predict(NEW), fit.predict(NEW))


N = 12
DAYS = pd.date_range("2020-03-20", periods=N)
INDEXES = [
    pd.RangeIndex(5, 5 + 2 * N, 2, name="id"),
    pd.Index(np.arange(N) // 2),
    pd.Index(np.r_[np.nan, np.arange(N - 1) / 3]),
    pd.Index([f"é{i}" for i in range(N)], name=("a", 1)),
    pd.Index([1, "a", (2, "b"), None, 2.5, datetime.date(2020, 1, 2)] * 2),
    pd.Index([DAYS[0], DAYS[1] - DAYS[0], pd.Period("2020-03"), pd.Interval(0, 1.5)] * 3),
    DAYS,
    DAYS.tz_localize("Europe/Madrid"),
    DAYS.tz_localize(datetime.timezone(datetime.timedelta(hours=-3, minutes=-30))).as_unit("s"),
    pd.to_timedelta(np.arange(N) ** 2, unit="h"),
    pd.period_range("2020Q1", periods=N, freq="Q-MAR"),
    pd.interval_range(0, N, closed="left"),
    pd.CategoricalIndex(list("cab") * 4, categories=list("cba"), ordered=True),
    pd.MultiIndex.from_product([list("ba"), DAYS[:6]], names=["firm", "day"]),
]


@pytest.mark.parametrize("index", INDEXES)
def test_row_labels_come_back(index):
    data = pd.DataFrame({"x": np.arange(N), "y": [0, 0, 1, 0, 0, 1] * 2}, index)
    for subset in (None, np.arange(N) != 4):
        fit = GLM("y ~ x", data, "logit", subset=subset).fit()
        assert_series_equal(reloaded(fit).fittedvalues, fit.fittedvalues)
        assert_index_equal(reloaded(fit).model.inputs.source.all_labels, index)


def test_columns_of_every_type_come_back():
    data = DATA.assign(
        day=pd.date_range("2020-01-01", periods=len(DATA), tz="Asia/Tokyo"),
        grade=pd.Categorical(DATA.f, list("cbaz"), ordered=True),
        flag=(DATA.z > 0).astype("boolean"),
        count=DATA.w.astype("Int64"),
        band=pd.cut(DATA.e, 3),
    )
    formula = "y ~ x + day.dt.month + I(grade > 'b') + flag + count + band + I(z - z.median())"
    fit = GLM(formula, data, "probit").fit()
    loaded = reloaded(fit)
    assert_frame_equal(loaded.model.inputs.frame, fit.model.inputs.frame)
    assert_frame_equal(*(each.get_margeff().summary_frame() for each in (loaded, fit)))
    assert_series_equal(reloaded(fit, remove_data=True).predict(data), fit.predict(data))


def test_a_covariate_far_from_zero_loses_no_digits():
    fit = GLM("y ~ x", DATA.assign(x=DATA.x + 1.7e9), "power_cauchit").fit_regularized()
    new = NEW.assign(x=NEW.x + 1.7e9)
    pair = (each.get_prediction(new).conf_int() for each in (reloaded(fit, remove_data=True), fit))
    assert_allclose(*pair, rtol=1e-9)


def test_selection_takes_a_loaded_fit():
    fit = fitted("firth").model.fit()
    assert plg.stepwise(reloaded(fit)).model.formula == plg.stepwise(fit).model.formula
    with pytest.raises(plg.InputError, match="needs the training rows"):
        plg.stepwise(reloaded(fit, remove_data=True))
