import mpmath
import numpy as np
from numpy.testing import assert_allclose

from plinkglm.distributions.normal_table import minus_log_ndtr


def test_table_matches_mpmath_inside_and_beyond_its_range():
    z = np.append(np.random.default_rng(0).uniform(-40, 37, 1000), [-32, 32, 0, -1e6])
    with mpmath.workdps(40):
        tails = [mpmath.ncdf(-abs(mpmath.mpf(x))) for x in z]
        pairs = zip(z, tails, strict=True)
        exact = [float(-mpmath.log1p(-t) if x > 0 else -mpmath.log(t)) for x, t in pairs]
    assert_allclose(minus_log_ndtr(z), exact, rtol=1e-12)


def test_table_passes_on_what_is_not_finite():
    with np.errstate(all="ignore"):
        values = minus_log_ndtr(np.tile([np.nan, np.inf, -np.inf, 1e300], (300, 1)).T)
    assert_allclose(values[:, -1], [np.nan, 0, np.inf, 0])
