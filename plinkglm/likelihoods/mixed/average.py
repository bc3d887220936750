"""The probability of an event, averaged over the random effects.

Whatever their dimension, the effects add one normal variable to a row's argument. So the average
is the likelihood of a group with a single trial, and the same quadrature computes it.
"""

import numpy as np

from plinkglm.arrays import BLOCK, Array, blocks
from plinkglm.distributions.baselines import LOG_2, Baseline, minus_log1mexp
from plinkglm.distributions.power import log_cdf
from plinkglm.likelihoods.mixed.integrands import Integrands, Layout
from plinkglm.likelihoods.mixed.quadrature import Tolerance, integrate
from plinkglm.likelihoods.mixed.scores import Scores


@np.errstate(all="ignore")
def average(
    baseline: Baseline, z: Array, sd: Array, alpha: Array, tolerance: float, slopes: bool = False
) -> tuple[Array, Array, Array]:
    """Return the logs of the mean of ``G(z + sd * u)**alpha`` and of its complement.

    The arguments are vectors. With ``slopes``, the last result holds the derivatives of the log
    odds in ``z``, in ``sd`` and in ``log alpha``, ``(n, 3)``.
    """
    # Integrate the smaller of the two, from which the other follows without loss.
    second = log_cdf(baseline, z, alpha) > -LOG_2
    own, scores = np.empty(len(z)), np.zeros((len(z) * slopes, 3))
    for block in blocks(len(z), BLOCK):
        side = second[block]
        order = block.start + np.argsort(side, kind="stable")
        integrands = Integrands(
            baseline,
            Layout(np.array([~side, side], dtype=np.intp)),
            alpha[block],
            z[order],
            sd[order, None],
            np.ones(len(side)),
            np.zeros(len(side), dtype=np.intp),
        )
        sums = Scores(integrands, np.ones((1, 2)), np.arange(2))
        for patch in integrate(
            integrands, Tolerance(tolerance, tolerance), np.zeros((len(side), 1))
        ):
            own[block][patch.items] = patch.log_integral
            if slopes:
                sums.add(patch)
        if slopes:
            scores[block] = np.nan_to_num(sums.scores)
    other = -minus_log1mexp(-np.minimum(own, 0.0))
    if slopes:
        scores *= (np.where(second, -1.0, 1.0) / np.exp(other))[:, None]
    return np.where(second, other, own), np.where(second, own, other), scores
