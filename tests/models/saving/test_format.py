"""The files of every released format load whole, and mean what the manual says they do."""

import io
import json
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plinkglm as plg
from plinkglm.models.saving import archive
from tests.models.saving.kinds import fitted, reloaded, saved
from tests.models.saving.write_files import FILES, report

EXPECTED = {
    folder / f"{name}.plg": entry
    for folder in sorted(FILES.glob("version-*"))
    for name, entry in json.loads((folder / "expected.json").read_text(encoding="utf-8")).items()
}


@pytest.mark.parametrize("path", EXPECTED, ids=lambda path: f"{path.parent.name}/{path.stem}")
@pytest.mark.filterwarnings("ignore::plinkglm.InfluenceWarning")
def test_a_released_file_reports_what_its_fit_did(path):
    fit, entry = plg.load(path), EXPECTED[path]
    assert fit.model.param_names[0] in str(fit.summary())
    found = report(path.stem, fit, entry["removed"])
    for key, expected in entry["numbers"].items():
        # A quadrature may change within its tolerance, and a profile is climbed again.
        integrated = key == "loglike" and isinstance(fit.model, plg.PowerLinkGLMM)
        assert_allclose(found[key], expected, rtol=1e-5, atol=2e-3 * integrated, err_msg=key)
    assert_allclose(reloaded(fit, remove_data=True).bse, fit.bse)


def layout(state, path=""):
    """Yield the paths of a state's keys, apart from those that are named after the data."""
    for key, value in state.items():
        yield f"{path}/{key}"
        if isinstance(value, dict) and key not in ("levels", "index", "input_index", "options"):
            yield from layout(value, f"{path}/{key}")


def test_the_layout_changes_only_with_the_version():
    """A change that this catches needs a new version, and a reader for the old one."""
    for path in (FILES / f"version-{archive.VERSION}").glob("*.plg"):
        again = archive.read(io.BytesIO(saved(plg.load(path))))
        assert set(layout(again)) == set(layout(archive.read(path))), path.name
    assert FILES / f"version-{archive.VERSION}" / "beetles_ml.plg" in EXPECTED


def opened(fit):
    """Read a file as another program would, without plinkglm."""
    with zipfile.ZipFile(io.BytesIO(saved(fit))) as file:

        def resolve(entry):
            return np.load(file.open(entry["$array"])) if "$array" in entry else entry

        state = json.loads(file.read("plinkglm.json"), object_hook=resolve)
    return state["model"]["coordinates"], state["model"]["data"]["rows"], state["fit"]


def whitened(design, part):
    u = (design - part["center"]) / part["scale"]
    if part["constant"] is not None:
        u[:, part["constant"]] = design @ part["ones"]
    return u @ part["inverse_root"]


@pytest.mark.parametrize("kind", ["ml", "scale", "mixed_slopes"])
def test_the_manuals_definition_of_binary_coordinates(kind):
    fit = fitted(kind)
    coordinates, rows, state = opened(fit)
    theta, rate, width = state["optimum"]["theta"], coordinates["rate"], rows["exog"].shape[1]
    q = fit.link.dbn.ppf(rate)
    s = rate * (1 - rate) / fit.link.dbn.pdf(q)
    eta = q + s * whitened(rows["exog"], coordinates["mean"]) @ theta[:width]
    offset = rows.get("offset", 0.0) - (coordinates["offset_center"] or 0.0)
    if part := coordinates.get("scale"):
        g = theta[width:][: len(part["scale"])]
        eta += offset * np.exp(-part["center"] / part["scale"] @ g)
        eta /= np.exp(whitened(rows["exog_scale"], part) @ g)
    else:
        eta += offset
    if part := coordinates.get("random"):
        first, second, below = theta[width:]
        root = s * part["basis"] @ [[first, 0], [below, second]]
        assert_allclose(root @ root.T, fit.cov_re)
        eta += np.vecdot(rows["exog_re"], state["effects"]["mean"][rows["groups"]])
    assert_allclose(fit.link.dbn.cdf(eta), fit.fittedvalues)
    assert state["reported"]["params"] == fit.params.tolist()


def test_the_manuals_definition_of_double_coordinates():
    fit = fitted("reml")
    coordinates, rows, state = opened(fit)
    ts = np.split(state["optimum"]["theta"], [rows["exog"].shape[1]])
    for name, design, t in zip(("mean", "dispersion"), ("exog", "exog_scale"), ts, strict=True):
        part = coordinates[name]
        predictor = part["level"] + part["unit"] * whitened(rows[design], part) @ t
        assert_allclose(np.exp(predictor), fit.predict(which=name))
