"""What a fit says about the link's shape: alpha's profile, and octile measures."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from plinkglm import plots
from plinkglm.arguments import check_level
from plinkglm.arrays import Array
from plinkglm.distributions.octiles import octile_measures
from plinkglm.distributions.power import PowerFamily
from plinkglm.estimation.profile import STEP, Profile

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class AlphaProfile:
    """The log likelihood at each alpha, maximised over the other parameters.

    Attributes
    ----------
    bounds : tuple of float
        The range of alpha that was searched.
    design_effect : float
        What the deviance is divided by: 1, unless the fit has a robust covariance.
    """

    def __init__(self, profile: Profile, design_effect: float) -> None:
        self._profile, self.design_effect = profile, design_effect
        self.bounds = tuple(np.exp(profile.bounds).tolist())

    def __repr__(self) -> str:
        lower, upper = self.conf_int()
        return f"<AlphaProfile: 95% interval from {lower:.4g} to {upper:.4g}>"

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Return the ``1 - alpha`` likelihood-ratio interval of the power.

        An end that the data do not close within `bounds` is 0 or ``inf``. If the profile has
        several peaks, the interval spans all that are high enough. If the highest is a spike,
        which a Cauchy link can find in noise, heights are measured from the broad peak.
        """
        check_level(alpha)
        ends = np.array(self._profile.interval(stats.chi2.isf(alpha, 1) * self.design_effect))
        return np.where(ends == self._profile.bounds, [0.0, np.inf], np.exp(ends))

    def summary_frame(self) -> pd.DataFrame:
        """Return ``alpha``, ``llf`` and ``deviance`` on a grid from bound to bound."""
        profile = self._profile
        best = profile.best
        near = np.linspace(*profile.interval(9.0 * self.design_effect), 13)
        nodes = {*profile.grid(STEP / 2), *near.tolist()}
        outwards = sorted(nodes, key=lambda node: abs(node - best.theta[profile.index]))
        points = [best, *map(profile.at, outwards)]
        llf = pd.Series({point.theta[profile.index]: point.value for point in points}).sort_index()
        columns: dict[str, Any] = {"alpha": np.exp(llf.index), "llf": llf}
        deviance = 2 * (profile.top - llf).clip(lower=0) / self.design_effect
        return pd.DataFrame(columns | {"deviance": deviance}).reset_index(drop=True)

    def plot(self, alpha: float = 0.05, ax: Axes | None = None) -> Axes:
        """Draw the profile, with the cutoff of the ``1 - alpha`` interval."""
        check_level(alpha)
        frame = self.summary_frame()
        llf = frame["llf"].max() - frame["deviance"] / 2
        return plots.alpha_profile(frame["alpha"], llf, 1 - alpha, ax=ax)


def shape_measures(family: PowerFamily, alphas: Array) -> pd.DataFrame:
    """Return a column each of ``alpha``, and of the octile skewness and kurtosis there."""
    skewness, kurtosis = octile_measures(family, alphas)
    return pd.DataFrame({"alpha": alphas, "skewness": skewness, "kurtosis": kurtosis})


def shape_table(estimate: pd.Series, lower: pd.Series, upper: pd.Series) -> pd.DataFrame:
    """Lay out `shape_measures` as ``shape_diagnostics`` returns them."""
    return pd.DataFrame({"estimate": estimate, "lower": lower, "upper": upper})
