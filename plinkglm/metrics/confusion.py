"""The metrics of a confusion matrix, each computed for many thresholds at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from plinkglm.arrays import Array
from plinkglm.exceptions import InputError


class Cells(NamedTuple):
    """True and false positives and negatives, with one entry per threshold."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array

    @property
    def total(self) -> Array:
        return self.tp + self.fp + self.fn + self.tn

    @property
    def determinant(self) -> Array:
        return self.tp * self.tn - self.fp * self.fn


def _ratio(numerator: Array, denominator: Array, undefined: float = 0.0) -> Array:
    """Divide, giving 0 / 0 the value that scikit-learn gives it."""
    out = np.full_like(numerator, undefined)
    return np.divide(numerator, denominator, out=out, where=denominator != 0)


def _matthews(cells: Cells) -> Array:
    tp, fp, fn, tn = cells
    return _ratio(cells.determinant, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))


def _kappa(cells: Cells) -> Array:
    tp, fp, fn, tn = cells
    return _ratio(2 * cells.determinant, (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn), np.nan)


FORMULAS: dict[str, Callable[[Cells], Array]] = {
    "ACC": lambda c: (c.tp + c.tn) / c.total,
    "TPR": lambda c: _ratio(c.tp, c.tp + c.fn),
    "TNR": lambda c: _ratio(c.tn, c.tn + c.fp),
    "PPV": lambda c: _ratio(c.tp, c.tp + c.fp),
    "NPV": lambda c: _ratio(c.tn, c.tn + c.fn),
    "CSI": lambda c: _ratio(c.tp, c.tp + c.fp + c.fn),
    "SSI": lambda c: _ratio(c.tp, c.tp + 2 * (c.fp + c.fn)),
    "F1": lambda c: _ratio(2 * c.tp, 2 * c.tp + c.fp + c.fn),
    "FAITH": lambda c: (c.tp + c.tn / 2) / c.total,
    "PDIF": lambda c: 4 * c.fp * c.fn / c.total**2,
    "SPDIF": lambda c: 1 - FORMULAS["PDIF"](c),
    "GS": lambda c: _ratio(c.determinant, (c.fp + c.fn) * c.total + c.determinant),
    "SGS": lambda c: (3 * FORMULAS["GS"](c) + 1) / 4,
    "MCC": _matthews,
    "GM": lambda c: np.sqrt(FORMULAS["TPR"](c) * FORMULAS["TNR"](c)),
    "KAPPA": _kappa,
}

#: The names of the metrics that depend on a threshold.
METRICS = tuple(FORMULAS)

_SYNONYMS = {
    "ACCURACY": "ACC",
    "RECALL": "TPR",
    "SENSITIVITY": "TPR",
    "SPECIFICITY": "TNR",
    "PRECISION": "PPV",
    "JACCARD": "CSI",
}


def metric_name(metric: str) -> str:
    """Return the entry of `METRICS` that a user's spelling stands for."""
    name = str(metric).upper()
    name = _SYNONYMS.get(name, name)
    if name not in FORMULAS:
        raise InputError(
            f"{metric!r} is not a metric that depends on a threshold. "
            f"Choose one of {', '.join(METRICS)}."
        )
    return name
