"""Every script in examples/ runs, and the reproductions agree with what their sources print."""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from numpy.testing import assert_allclose

from tests.support import external

EXAMPLES = Path(__file__).parent.parent / "examples"
NEED_DATA = ["madras", "shill_bidding"]


def run(name, *arguments):
    """Run a script as Python would, and return its variables."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        patch.setattr(sys, "argv", [f"{name}.py", *map(str, arguments)])
        return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def check_octiles(found):
    """Tables 8 and 9 of de la Cruz Huayanay (2023), at the ends of alpha's range."""
    ends = found["skewness"][["PL", "PC", "RPG"]].iloc[[0, -1]].T
    assert_allclose(ends, [[-0.4248, 0.1997], [-1, 0.7255], [-0.1997, -0.1997]], atol=5e-5)
    assert_allclose(found["kurtosis"]["PG"], 3.6580, atol=5e-5)


def check_beetles(found):
    """Tables 24 and 25. At an ESS of 400 the criteria err by about 0.2, and the mean by 0.015."""
    links = ["logit", "power_logit", "standardized_power_logit"]
    assert_allclose(found["table"].loc[links, "WAIC"], [376.849, 370.118, 370.364], atol=0.8)
    assert found["intercept"].mean() == pytest.approx(-2.775, abs=0.06)


def check_shill_bidding(found):
    """Table 14, which is for other training rows, so within its standard deviations."""
    means = found["estimates"]["mean"].drop("log_alpha")
    gaps = (means - [-13.925, 2.045, 9.891, 5.303, 1.108, 5.931]).abs()
    assert (gaps < [3.467, 0.597, 2.264, 1.209, 0.414, 1.147]).all()


def check_madras(found):
    """Table 18, within four Monte Carlo errors at an ESS of 100."""
    means = found["describe"](found["power_probit"][1, "thesis"])["mean"]
    gaps = (means - [1.600, -0.438, -0.209, 4.215, 0.732]).abs()
    assert (gaps / [0.268, 0.211, 0.026, 1.625, 0.154] < 0.4).all()


def check_cpus(found):
    """Forward selection arrives at the terms and the BIC of Almeida and Almeida (2023)."""
    selected = found["selected"]["inverse_gaussian", "log", "inverse_sigma"]
    assert set(selected.params.index) == set(found["published"].params.index)
    assert selected.bic == pytest.approx(1929.6, abs=0.05)


def check_study_metrics(found):
    """Links that rank the rows alike tie on every metric of the confusion matrix."""
    assert (found["table"].loc[["AUC", "KAPPA", "F1"], "ties"] == 1).all(axis=None)


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("[!_]*.py")))
def test_script_runs(name, tmp_path, monkeypatch, capsys):
    if name in NEED_DATA:
        external(name)
    monkeypatch.chdir(tmp_path)
    found = run(name, "--quick", "--out", "pictures")
    plt.close("all")
    printed = capsys.readouterr().out
    assert printed

    if check := globals().get(f"check_{name}"):
        check(found)
    if "study" in found:
        assert found["study"].failures.empty
    if "example" in found:
        assert "Size: " in printed
        assert printed.endswith(" s CPU\n")
        assert [path.name for path in tmp_path.iterdir()] == ["pictures"]
    if "example.figure(" in (EXAMPLES / f"{name}.py").read_text(encoding="utf-8"):
        assert list((tmp_path / "pictures").glob(f"{name}*.png"))


@pytest.mark.parametrize("name", NEED_DATA)
def test_a_missing_file_says_where_to_get_it(name, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PLINKGLM_DATA", str(tmp_path))
    with pytest.raises(SystemExit):
        run(name, "--out", tmp_path)
    assert f"save it as {name}.csv, and set PLINKGLM_DATA" in capsys.readouterr().err


def test_a_study_keeps_a_checkpoint_of_the_replications_asked_for(tmp_path):
    options = ["--quick", "--out", tmp_path, "--checkpoint", tmp_path / "study.db"]
    study = run("study_double", *options, "--replications", 3)["study"]
    assert study.results["replication"].nunique() == 3
    assert (tmp_path / "study.db").exists()
