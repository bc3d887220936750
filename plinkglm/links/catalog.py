"""The twenty links. `PowerLink` describes their argument and their methods."""

from plinkglm.distributions import baselines
from plinkglm.distributions.power import PowerFamily
from plinkglm.links.base import PowerLink


class Logit(PowerLink):
    """``p = expit(eta)``."""

    name, code = "logit", "L"
    family = PowerFamily(baselines.Logistic())
    is_plain = True


class PowerLogit(PowerLink):
    """``p = expit(eta) ** alpha``."""

    name, code = "power_logit", "PL"
    family = PowerFamily(baselines.Logistic())


class ReversePowerLogit(PowerLink):
    """``p = 1 - expit(-eta) ** alpha``, also known as scobit."""

    name, code = "reverse_power_logit", "RPL"
    family = PowerFamily(baselines.Logistic(), reverse=True)


class Probit(PowerLink):
    """``p = Phi(eta)``, with the normal cdf ``Phi``."""

    name, code = "probit", "N"
    family = PowerFamily(baselines.Normal())
    is_plain = True


class PowerProbit(PowerLink):
    """``p = Phi(eta) ** alpha``, with the normal cdf ``Phi``."""

    name, code = "power_probit", "PN"
    family = PowerFamily(baselines.Normal())


class ReversePowerProbit(PowerLink):
    """``p = 1 - Phi(-eta) ** alpha``, with the normal cdf ``Phi``."""

    name, code = "reverse_power_probit", "RPN"
    family = PowerFamily(baselines.Normal(), reverse=True)


class Cauchit(PowerLink):
    """``p = 1/2 + arctan(eta) / pi``."""

    name, code = "cauchit", "C"
    family = PowerFamily(baselines.Cauchy())
    is_plain = True


class PowerCauchit(PowerLink):
    """``p = (1/2 + arctan(eta) / pi) ** alpha``."""

    name, code = "power_cauchit", "PC"
    family = PowerFamily(baselines.Cauchy())


class ReversePowerCauchit(PowerLink):
    """``p = 1 - (1/2 + arctan(-eta) / pi) ** alpha``."""

    name, code = "reverse_power_cauchit", "RPC"
    family = PowerFamily(baselines.Cauchy(), reverse=True)


class Laplace(PowerLink):
    """``p = G(eta)``, with the Laplace cdf ``G``."""

    name, code = "laplace", "LA"
    family = PowerFamily(baselines.Laplace())
    is_plain = True


class PowerLaplace(PowerLink):
    """``p = G(eta) ** alpha``, with the Laplace cdf ``G``."""

    name, code = "power_laplace", "PLA"
    family = PowerFamily(baselines.Laplace())


class ReversePowerLaplace(PowerLink):
    """``p = 1 - G(-eta) ** alpha``, with the Laplace cdf ``G``."""

    name, code = "reverse_power_laplace", "RPLA"
    family = PowerFamily(baselines.Laplace(), reverse=True)


class CLogLog(PowerLink):
    """``p = 1 - exp(-exp(eta))``."""

    name, code = "cloglog", "RG"
    family = PowerFamily(baselines.ReverseGumbel())
    is_plain = True


class PowerCLogLog(PowerLink):
    """``p = (1 - exp(-exp(eta))) ** alpha``."""

    name, code = "power_cloglog", "PRG"
    family = PowerFamily(baselines.ReverseGumbel())


class ReversePowerCLogLog(PowerLink):
    """``p = 1 - (1 - exp(-exp(-eta))) ** alpha``."""

    name, code = "reverse_power_cloglog", "RPRG"
    family = PowerFamily(baselines.ReverseGumbel(), reverse=True)


class LogLog(PowerLink):
    """``p = exp(-exp(-eta))``."""

    name, code = "loglog", "G"
    family = PowerFamily(baselines.Gumbel())
    is_plain = True


class PowerLogLog(PowerLink):
    """``p = exp(-exp(-eta)) ** alpha``. Alpha only shifts ``eta``, so it cannot be estimated."""

    name, code = "power_loglog", "PG"
    family = PowerFamily(baselines.Gumbel())


class ReversePowerLogLog(PowerLink):
    """``p = 1 - exp(-exp(eta)) ** alpha``. Alpha only shifts ``eta``, so it cannot be estimated."""

    name, code = "reverse_power_loglog", "RPG"
    family = PowerFamily(baselines.Gumbel(), reverse=True)


class StandardizedPowerLogit(PowerLink):
    """``p = expit(m + v * eta) ** alpha``, whose latent error has mean 0 and variance 1.

    Here ``m = digamma(alpha) - digamma(1)`` and ``v**2 = trigamma(alpha) + trigamma(1)``.
    """

    name, code = "standardized_power_logit", "SPL"
    family = PowerFamily(baselines.Logistic(), standardized=True)


class StandardizedReversePowerLogit(PowerLink):
    """``p = 1 - expit(m - v * eta) ** alpha``, the mirror image of `StandardizedPowerLogit`."""

    name, code = "standardized_reverse_power_logit", "SRPL"
    family = PowerFamily(baselines.Logistic(), reverse=True, standardized=True)
