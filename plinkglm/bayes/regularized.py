"""The posterior mode as a penalised fit, whose alpha has a profile like any other fit's."""

import numpy as np

from plinkglm.bayes.mode import posterior_mode
from plinkglm.bayes.target import LogPosterior
from plinkglm.bayes.terms import LogPrior
from plinkglm.estimation.maximum import Maximum
from plinkglm.estimation.newton import EXACT
from plinkglm.estimation.profile import Profile
from plinkglm.likelihoods.protocol import Likelihood

#: Where the prior has no edge, the profile covers this much of log alpha beyond the mode.
_REACH = 7.0


def mode_with_profile(likelihood: Likelihood, prior: LogPrior) -> Maximum:
    """Return the posterior mode, with the log posterior's profile over the prior's range."""
    optimum, index = posterior_mode(likelihood, prior), likelihood.regression.profiled
    if index is None:
        return Maximum(optimum)
    log_alpha = optimum.theta[index]
    support = np.array(prior.log_alpha_support or (-np.inf, np.inf))
    ends = np.where(np.isfinite(support), support, log_alpha + np.array([-_REACH, _REACH]))
    # A mode on the edge is found a hair inside it, where every density is finite.
    lower, upper = np.where(np.abs(ends - log_alpha) < 1e-6, log_alpha, ends).tolist()
    profile = Profile(LogPosterior(likelihood, prior), index, (lower, upper))
    maximum = Maximum(profile.add(optimum), profile)
    if maximum.is_flat and lower < 0 < upper:
        plain = Maximum(profile.climb(0.0, optimum.theta, EXACT), profile)
        return plain if plain.is_flat else maximum
    return maximum
