"""Say why a double GLM has no maximum, and which rows are the cause."""

import numpy as np
import pandas as pd

from plinkglm.arguments import conjoined
from plinkglm.estimation.double_search import Climb
from plinkglm.exceptions import IdentificationError
from plinkglm.likelihoods.double.likelihood import DoubleLikelihood
from plinkglm.likelihoods.double.regression import DoubleRegression
from plinkglm.likelihoods.double.submodels import lone_rows


def check_lone_rows(likelihood: DoubleLikelihood, labels: pd.Index, reml: bool) -> None:
    """Refuse rows whose dispersion is theirs alone, since the mean can pass through them."""
    of_mean, of_dispersion = lone_rows(likelihood)
    if of_mean.all():
        raise IdentificationError(
            "The mean has as many coefficients as there are distinct rows, so it fits "
            "them exactly and the likelihood is unbounded. Drop terms from the mean."
        )
    if (lone := np.flatnonzero(of_dispersion & (of_mean | (not reml)))).size:
        raise IdentificationError(
            f"The likelihood is unbounded: {_rows_have(labels[lone])} a dispersion parameter that "
            "no different row shares, and it falls to zero where the mean fits exactly. Merge a "
            "level of one row with another, drop the row, or simplify dispersion_formula."
        )


def check_is_regular(
    found: Climb, regression: DoubleRegression, labels: pd.Index, reml: bool
) -> None:
    """Refuse a search that ended on the edge of the valid means or dispersions."""
    if not found.edge:
        return
    rows_have = _rows_have(labels[found.rows])
    if found.edge == "mean":
        link = regression.mean.link.describe("mu")
        raise IdentificationError(
            f"The likelihood has no maximum with valid means under the link {link}: it rises "
            f"until {rows_have} a mean at the edge of that link's range. Use another link for the "
            "mean, or transform the covariates that are extreme there."
        )
    remedy = "Use a simpler dispersion_formula"
    if regression.dispersion.link.side:
        remedy += ", or dispersion_link='log'"
    verdict = "restricted likelihood has no maximum" if reml else "likelihood is unbounded"
    raise IdentificationError(
        f"The {verdict}: it rises until {rows_have} an exact fit and a dispersion of zero, and no "
        f"start led to a regular maximum. {remedy}."
    )


def _rows_have(labels: pd.Index) -> str:
    listed = conjoined(labels.tolist())
    return f"rows {listed} have" if len(labels) > 1 else f"row {listed} has"
