"""Tell whether a fitted curve is a step that the rows do not resolve.

A Cauchy likelihood can be highest where the curve jumps between two neighbouring rows. An average
of slopes then misses the jump or hits it by chance, and the delta method fails. A wider difference
is no cure, since the jump's place and the flatness around it are themselves fitted to a few rows.
"""

import numpy as np
from scipy import linalg

from plinkglm.arrays import Array
from plinkglm.likelihoods.protocol import Regression
from plinkglm.likelihoods.surfaces import surface_of
from plinkglm.models.margins.covariates import Covariates, as_rows, paired

#: The share by which the rows' slopes may differ from their secants. Most smooth fits stay below
#: 0.1, and most steps exceed 0.6.
_MOST_MISFIT = 0.25
#: No secant reaches further than this many of the predictor's deviations to each side, or any
#: curve would be a step on very few rows.
_WIDEST = 0.25


class Steps:
    """Compares each row's slope with the secant over one standard error of its predictor."""

    def __init__(self, regression: Regression, training: Covariates, trials: Array) -> None:
        self.surface, self.trials = surface_of(regression, log=False), trials
        rows, self.surface.move = paired(training)
        designs = {name: rows.design(name) for name in rows.specs}
        self.features = self.surface.features(as_rows(designs))

    @np.errstate(all="ignore")
    def found_at(self, theta: Array) -> bool:
        """Say whether the curve at one vector is a step."""
        loadings = self.surface.loadings(theta[None])
        z, *others = (own @ rows for own, rows in zip(loadings, self.features, strict=True))
        if not (widest := _WIDEST * z.std()) > 0:
            return False
        p, (slope, *_), _ = self.surface.height([z, *others])
        information = np.nan_to_num(self.trials * slope**2 / (p * (1 - p)), posinf=0.0)
        reach = np.minimum(self._errors(information[0], widest), widest)
        behind, ahead = (self.surface.height([z + h, *others]).value for h in (-reach, reach))
        secant = np.nan_to_num((ahead - behind) / (2 * reach))
        misfit = np.abs(slope - secant) @ self.trials
        return bool(misfit > _MOST_MISFIT * np.abs(secant) @ self.trials)

    def _errors(self, information: Array, widest: float) -> Array:
        """Return the standard error of each row's predictor, by the expected information."""
        features = self.features[0]
        # At a step the information spans too many digits to be squared. The ridge keeps it regular.
        ridge = np.eye(len(features)) / (100 * widest)
        root = np.linalg.qr(np.vstack([(features * np.sqrt(information)).T, ridge]), mode="r")
        return np.linalg.norm(linalg.solve_triangular(root, features, trans="T"), axis=0)
