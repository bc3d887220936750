import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from plinkglm.distributions import octile_measures, power_cauchy, power_logistic
from plinkglm.exceptions import InputError
from plinkglm.links import get_link, octile_kurtosis, octile_skewness, wasserstein
from tests.support import shipped


@pytest.mark.parametrize("code", ["PL", "PN", "PC", "PLA", "PRG", "PG"])
def test_octile_measures_match_mpmath(code):
    table = shipped("octiles").query("link == @code")
    for prefix, sign in (("", 1), ("R", -1)):
        expected = np.array([sign * table["skewness"], table["kurtosis"]])
        links = [get_link(prefix + code, alpha) for alpha in table["alpha"]]
        one_by_one = [list(map(measure, links)) for measure in (octile_skewness, octile_kurtosis)]
        # The table has eight digits.
        assert_allclose(one_by_one, expected, 1e-7, 1e-14)
        assert_allclose(octile_measures(links[0].family, table["alpha"]), expected, 1e-7, 1e-14)


def test_octile_measures_past_overflow():
    assert octile_measures(power_cauchy.family, 1e-8) == (-1, np.inf)


def test_octile_measures_of_frozen_distributions():
    for frozen in (stats.genlogistic(3, 5, 2), power_logistic(alpha=3, loc=5, scale=2)):
        assert octile_skewness(frozen) == pytest.approx(0.1278245)
        assert octile_kurtosis(frozen) == pytest.approx(4.1510643)


@pytest.mark.parametrize(
    ("x", "y", "order", "expected"),
    [
        (get_link("PG", 0.1), get_link("PG", 7), 3, np.log(70)),
        (get_link("RPG", 0.1), get_link("RPG", 7), 1, np.log(70)),
        # Ordered distributions are as far apart as their means.
        (get_link("PL", 1e-3), "logit", 1, special.digamma(1) - special.digamma(1e-3)),
        (stats.norm(0, 1), stats.norm(3, 5), 2, 5),
        (stats.norm(0, 1), stats.norm(0, 2), 1, np.sqrt(2 / np.pi)),
        (stats.pareto(1.01), stats.pareto(1.01, scale=2), 1, 101),
        (stats.uniform(0, 1), stats.uniform(0, 2), 1, 0.5),
        ("cauchit", stats.cauchy(loc=2), 2, 2),
        ("cauchit", stats.cauchy(), 1, 0),
        (get_link("PC", 1e-3), get_link("PC", 1e-3), 1, 0),
        ("cauchit", "probit", 1, np.inf),
        ("cauchit", get_link("PC", 1.001), 1, np.inf),
        (get_link("PC", 3), get_link("PC", 4), 1, np.inf),
        (get_link("RPC", 1e-3), "logit", 1, np.inf),
        (stats.t(2), "probit", 2, np.inf),
    ],
)
def test_wasserstein_in_closed_form(x, y, order, expected):
    assert wasserstein(x, y, order) == pytest.approx(expected, rel=1e-6)
    assert wasserstein(y, x, order) == pytest.approx(expected, rel=1e-6)


def test_wasserstein_is_the_area_between_crossing_cdfs():
    x, y = get_link("PN", 0.3), get_link("RPL", 2)
    grid = np.linspace(-40, 40, 200_001)
    area = integrate.trapezoid(np.abs(x.inverse(grid) - y.inverse(grid)), grid)
    assert wasserstein(x, y) == pytest.approx(area, rel=1e-6)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ("power_logit", "no value for alpha"),
        (power_logistic, "Freeze it first"),
        (power_logistic(-1), "median is nan"),
    ],
)
def test_what_has_no_shape(x, message):
    with pytest.raises(InputError, match=message):
        octile_skewness(x)
