"""The distributions straight from their definitions, in mpmath's arbitrary precision."""

import mpmath

mp = mpmath.mp.clone()
mp.dps = 60


def _symmetric(lower_tail):
    return lambda z: mp.log(lower_tail(z)) if z < 0 else mp.log1p(-lower_tail(-z))


def log1mexp(x):
    """Return log(1 - exp(x))."""
    if x > -1:
        return mp.log(-mp.expm1(x))
    # Further out the result is far below any float, and mpmath is slow to say so.
    return mp.log1p(-mp.exp(x)) if x > -1e7 else mp.zero


LOG_G = {
    "logistic": _symmetric(lambda z: 1 / (1 + mp.exp(-z))),
    "normal": _symmetric(mp.ncdf),
    "cauchy": _symmetric(lambda z: mp.atan2(1, -z) / mp.pi),
    "laplace": _symmetric(lambda z: mp.exp(z) / 2),
    "reverse_gumbel": lambda z: log1mexp(-mp.exp(z)),
    "gumbel": lambda z: -mp.exp(-z),
}
LOG_DENSITY = {
    "logistic": lambda z: -z - 2 * mp.log1p(mp.exp(-z)),
    "normal": lambda z: mp.log(mp.npdf(z)),
    "cauchy": lambda z: -mp.log(mp.pi * (1 + z * z)),
    "laplace": lambda z: -abs(z) - mp.log(2),
    "reverse_gumbel": lambda z: z - mp.exp(z),
    "gumbel": lambda z: -z - mp.exp(-z),
}


def log_cdf(baseline, z, alpha):
    return alpha * LOG_G[baseline.name](z)


def log_sf(baseline, z, alpha):
    if baseline.name == "reverse_gumbel" and z > 15:
        return mp.log(alpha) - mp.exp(z)  # The next term is exp(-3e6) times as large.
    return log1mexp(log_cdf(baseline, z, alpha))


class Exact:
    """One member of a family."""

    def __init__(self, family, alpha):
        self.family, self.alpha = family, mp.mpf(alpha)
        self.shift, self.stretch = 0, family.sign
        if family.standardized:
            self.shift = mp.psi(0, alpha) - mp.psi(0, 1)
            self.stretch *= mp.sqrt(mp.psi(1, alpha) + mp.psi(1, 1))

    def z(self, eta):
        return self.shift + self.stretch * mp.mpf(eta)

    def logcdf(self, eta):
        tail = log_sf if self.family.reverse else log_cdf
        return tail(self.family.baseline, self.z(eta), self.alpha)

    def logsf(self, eta):
        tail = log_cdf if self.family.reverse else log_sf
        return tail(self.family.baseline, self.z(eta), self.alpha)

    def logpdf(self, eta):
        name, z = self.family.baseline.name, self.z(eta)
        jacobian = mp.log(self.alpha * abs(self.stretch))
        return jacobian + (self.alpha - 1) * LOG_G[name](z) + LOG_DENSITY[name](z)

    def logpdf_slope(self, eta):
        step = mp.mpf("1e-20") * max(1, abs(eta))
        return (self.logpdf(eta + step) - self.logpdf(eta - step)) / (2 * step)
