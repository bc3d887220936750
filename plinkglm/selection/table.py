"""The table of a comparison: a row for each fit, best first."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from plinkglm.bayes.criteria import loo_difference
from plinkglm.bayes.psis import UNRELIABLE_K
from plinkglm.distributions.octiles import octile_measures
from plinkglm.exceptions import InputError
from plinkglm.metrics import METRICS
from plinkglm.models.binary.base import BinaryModel
from plinkglm.models.results.posterior import Posterior

_BAYESIAN = ["WAIC", "DIC", "EAIC", "EBIC", "IC", "p_LOO", "max_pareto_k"]
_FLAGS = ["alpha_at_bound", "is_singular", "converged"]
_COLUMNS = [
    *["log_loss", "delta_log_loss", "delta_log_loss_se"],
    *["LOO", "delta_LOO", "delta_LOO_se", *_BAYESIAN],
    *["aic_restricted", "delta_aic_restricted", "llf_restricted"],
    *["aic", "delta_aic", "bic", "llf", "n_params"],
    *["alpha", "alpha_lower", "alpha_upper", "skewness", "kurtosis"],
    *["rmse", "brier", "AUC", "average_precision", "threshold", *METRICS],
    *[*_FLAGS, "note", "error"],
]
_RANKINGS = ("log_loss", "LOO", "aic_restricted", "aic")


class Comparison(pd.DataFrame):
    """A DataFrame with a row for each model, which also keeps the fits.

    Attributes
    ----------
    fits : dict
        Each fit by the label of its row, in the order of the table as it was returned. A model
        that could not be fitted has a row, but no entry here.
    """

    _metadata = ["fits"]  # noqa: RUF012
    fits: Mapping[Any, Any] = {}

    @property
    def _constructor(self) -> type[Comparison]:
        return Comparison

    @property
    def best(self) -> Any:
        """The fit in the first row, also after the table has been sorted or filtered."""
        if not len(self) or self.index[0] not in self.fits:
            raise InputError("The first row of this table has no fit. Look one up in `fits`.")
        return self.fits[self.index[0]]


def describe(fit: Any, unit: str | None) -> dict[str, Any]:
    """Return the entries of a fit's row that do not depend on the other fits."""
    row = {"n_params": len(fit.model.param_names), "converged": fit.converged, "notes": []}
    if isinstance(fit, Posterior):
        criteria = fit.pointwise_criteria(unit)
        row |= {name: criteria.table[name] for name in ["LOO", *_BAYESIAN]}
        row["criteria"] = criteria
        if poor := criteria.count[criteria.pareto_k > UNRELIABLE_K].sum():
            row["notes"].append(
                f"LOO is unreliable for {poor:g} of {criteria.count.sum():g} units "
                f"(Pareto k above {UNRELIABLE_K}); cv= refits instead."
            )
    else:
        row |= {name: getattr(fit, name) for name in ("aic", "bic", "llf")}
        if spike := fit.llf_spike:
            row["aic"], row["bic"] = fit.aic + 2 * spike, fit.bic + 2 * spike
            row["notes"].append(
                f"aic and bic discount a narrow spike that adds {spike:.1f} to llf."
            )
        row |= {f: getattr(fit, f) for f in ("alpha_at_bound", "is_singular") if hasattr(fit, f)}
        if getattr(fit, "reml", False):
            row["llf_restricted"] = fit.llf_restricted
            row["aic_restricted"] = 2 * (row["n_params"] - fit.llf_restricted)
        elif fit.method != "Maximum likelihood":
            row["notes"].append(f"{fit.method}: llf is not at its maximum.")
    return row | (_shape(fit) if isinstance(fit.model, BinaryModel) else {})


def _shape(fit: Any) -> dict[str, float]:
    link, ends = fit.model.link, (np.nan, np.nan)
    if link.alpha is None and isinstance(fit, Posterior):
        table = fit.shape_diagnostics()
        estimates, ends = table["estimate"].to_dict(), table.loc["alpha", ["lower", "upper"]]
    else:
        alpha = fit.alpha if link.alpha is None else link.alpha
        (skewness,), (kurtosis,) = octile_measures(link.family, np.array([alpha]))
        estimates = {"alpha": alpha, "skewness": skewness, "kurtosis": kurtosis}
        # A climb that maxiter cut short has no profile.
        if link.alpha is None and fit._maximum.profile is not None:
            ends = fit.profile_alpha().conf_int()
    return estimates | dict(zip(["alpha_lower", "alpha_upper"], ends, strict=True))


def tabulate(rows: Mapping[Any, dict[str, Any]], fits: Mapping[Any, Any], name: str) -> Comparison:
    """Add each row's distance from the best, and sort. Rows that failed come last."""
    criteria = {label: row["criteria"] for label, row in rows.items() if "criteria" in row}
    if criteria:
        best = min(criteria.values(), key=lambda each: each.table["LOO"])
        for label, own in criteria.items():
            rows[label]["delta_LOO"], rows[label]["delta_LOO_se"] = loo_difference(own, best)
    entries: dict[Any, dict[str, Any]] = {
        label: {"error": "", "note": " ".join(row.get("notes", [])), "converged": False} | row
        for label, row in rows.items()
    }
    present = {column for entry in entries.values() for column in entry}
    if "aic" in present:
        column = "aic_restricted" if "aic_restricted" in present else "aic"
        least = np.fmin.reduce([entry.get(column, np.nan) for entry in entries.values()])
        for entry in entries.values():
            entry[f"delta_{column}"] = entry.get(column, np.nan) - least
        present.add(f"delta_{column}")

    def rank(label: Any) -> list[tuple[bool, float]]:
        scores = [entries[label].get(column, np.nan) for column in _RANKINGS]
        return [(True, 0.0) if np.isnan(score) else (False, score) for score in scores]

    labels = sorted(entries, key=rank)
    columns = {
        column: [
            entries[label].get(column, False if column in _FLAGS else np.nan) for label in labels
        ]
        for column in _COLUMNS
        if column in present
    }
    comparison = Comparison(columns, pd.Index(labels, name=name, tupleize_cols=False))
    comparison.fits = {label: fits[label] for label in labels if label in fits}
    return comparison
