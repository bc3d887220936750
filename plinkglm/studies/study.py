"""The results of a study, and their summaries with Monte Carlo errors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from plinkglm.arguments import listing, one_or_several
from plinkglm.arrays import Array
from plinkglm.exceptions import InputError
from plinkglm.plots import canvas
from plinkglm.studies.replication import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The columns of the results that follow the settings.
COLUMNS = ("replication", *Record._fields)
_LOWER_IS_BETTER = {"log_loss", "brier", "rmse", "pdif", "aic", "bic"}
_LOWER_IS_BETTER |= {"dic", "waic", "loo", "eaic", "ebic", "ic"}


class Study:
    """What `run_study` returns. ``Study(frame)`` rebuilds one from saved or filtered results.

    Attributes
    ----------
    results : DataFrame
        A row per scenario, ``replication``, ``model`` and ``estimand``, with its ``truth``,
        ``estimate``, ``se``, ``lower`` and ``upper``, whether the fit ``converged``, and the
        classes of any ``warning``. A failure has a row with no estimand and the ``error``.
    settings : list of str
        The columns that describe the scenario.
    """

    def __init__(self, results: pd.DataFrame) -> None:
        if absent := [name for name in COLUMNS if name not in results]:
            raise InputError(f"results lacks {listing(absent)}. Pass the results of a study.")
        # A CSV file gives back empty text as missing.
        text = {name: results[name].astype(object).fillna("") for name in ("warning", "error")}
        self.results = results.assign(**text)
        self.settings = [name for name in results if name not in COLUMNS]

    def __repr__(self) -> str:
        results = self.results
        return (
            f"<Study: {results['replication'].nunique()} replications of "
            f"{listing(results['model'].unique())}; {len(self.failures)} failures>"
        )

    @property
    def failures(self) -> pd.DataFrame:
        """The scenario, replication, model and reason of each fit or estimand that failed."""
        failed = self.results[self.results["error"] != ""]
        return failed[[*self.settings, "replication", "model", "error"]].reset_index(drop=True)

    def _scenarios(self) -> Iterator[tuple[tuple[Any, ...], pd.DataFrame]]:
        if self.settings:
            return iter(self.results.groupby(self.settings, sort=False, dropna=False))
        return iter([((), self.results)])

    def _table(self, rows: list[tuple[Any, dict[str, Any]]], levels: list[str]) -> pd.DataFrame:
        names = [*self.settings, *levels]
        keys = pd.DataFrame([key for key, _ in rows], columns=names)
        # Levels in the order of the rows let pandas slice them without sorting.
        codes, labels = zip(*(pd.factorize(keys[name]) for name in names), strict=True)
        index = pd.MultiIndex(labels, codes, names=names) if len(names) > 1 else keys[names[0]]
        return pd.DataFrame([row for _, row in rows], index)

    def summary(self) -> pd.DataFrame:
        """Summarise each estimand of each model in each scenario.

        Returns
        -------
        DataFrame
            - ``truth``, ``mean``, ``bias``, ``median_bias``, ``sd`` (of the errors, or of the
              estimates where there is no truth), ``mean_se`` and ``rmse``;
            - ``coverage`` among the replications with an interval, ``coverage_all`` among all of
              them, where no interval is a miss, and ``median_width``;
            - ``bias_mcse``, ``rmse_mcse`` and ``coverage_mcse``, their Monte Carlo standard errors:
              ``sd / sqrt(n)``, ``sd(error**2) / (2 rmse sqrt(n))`` and ``sqrt(c (1 - c) / n)``;
            - the numbers of ``replications``, of those that ``failed`` to give an estimate, and of
              those that gave one but were ``unconverged`` or ``warned``, and are included.
        """
        rows = []
        for scenario, frame in self._scenarios():
            for model, fits in frame.groupby("model", sort=False):
                total = fits["replication"].nunique()
                # A model that never gave an estimate still has a row.
                estimands = list(fits.groupby("estimand", sort=False)) or [("", fits)]
                for estimand, records in estimands:
                    rows.append(((*scenario, model, estimand), _performance(records, total)))
        return self._table(rows, ["model", "estimand"])

    def compare(
        self, first: str, second: str, lower_is_better: str | list[str] | None = None
    ) -> pd.DataFrame:
        """Compare two models on each estimand that both have, replication by replication.

        An estimand with a truth is won by the smaller absolute error. Any other is won by the
        higher value, except for losses and information criteria.

        Parameters
        ----------
        first, second : str
            The models' names.
        lower_is_better : str or list of str, optional
            Estimands of your own that are losses.

        Returns
        -------
        DataFrame
            The means ``first`` and ``second``; their ``difference`` and its paired
            ``difference_mcse``; the two-sample Kolmogorov-Smirnov ``ks_statistic`` and
            ``ks_pvalue``; the shares of ``wins`` for the first, ``ties`` and ``losses``; and the
            numbers of ``pairs``, and of replications that ``failed`` to give one.

        Notes
        -----
        The Kolmogorov-Smirnov test, which de la Cruz Huayanay (2023) uses, ignores that both models
        saw the same data, and so is conservative. The paired difference is more powerful.
        """
        self._check("model", [first, second])
        own = one_or_several(lower_is_better or [])
        self._check("estimand", own)
        rows = []
        for scenario, frame in self._scenarios():
            one, other = (frame[frame["model"] == name] for name in (first, second))
            columns = ["replication", "estimand", "estimate"]
            pairs = one[[*columns, "truth"]].merge(other[columns], on=columns[:2])
            for estimand, both in pairs.groupby("estimand", sort=False):
                lower = estimand in own or estimand.lower() in _LOWER_IS_BETTER
                values = both.dropna(subset=["estimate_x", "estimate_y"])
                x, y, truth = values[["estimate_x", "estimate_y", "truth"]].to_numpy().T
                row = _contest(x, y, truth, lower)
                row["failed"] = frame["replication"].nunique() - row["pairs"]
                rows.append(((*scenario, estimand), row))
        if not rows:
            raise InputError(f"{first!r} and {second!r} share no estimand. See study.failures.")
        return self._table(rows, ["estimand"])

    def ecdf(self, estimand: str, **settings: Any) -> pd.DataFrame:
        """Return the share of each model's estimates that are at or below each value.

        Parameters
        ----------
        estimand : str
        **settings
            The scenario, if there are several, as in ``n=500``.

        Returns
        -------
        DataFrame
            Indexed by the sorted estimates, with a column per model.
        """
        self._check("estimand", [estimand])
        frame = self.results[self.results["estimand"] == estimand].dropna(subset="estimate")
        for name, value in settings.items():
            if name not in self.settings:
                raise InputError(f"{name!r} is no setting. The study has {listing(self.settings)}.")
            self._check(name, [value])
            frame = frame[frame[name] == value]
        if open_ := [name for name in self.settings if frame[name].nunique() > 1]:
            raise InputError(
                f"Choose one scenario: pass {open_[0]}= as one of "
                f"{listing(frame[open_[0]].unique().tolist())}."
            )
        values = pd.Index(np.unique(frame["estimate"]), name=estimand)
        shares = {
            model: np.sort(own).searchsorted(values, side="right") / len(own)
            for model, own in frame.groupby("model", sort=False)["estimate"]
        }
        return pd.DataFrame(shares, values).rename_axis(columns="model")

    def plot_ecdf(self, estimand: str, ax: Axes | None = None, **settings: Any) -> Axes:
        """Draw `ecdf`, with a line per model, and return the Axes."""
        shares = self.ecdf(estimand, **settings)
        title = ", ".join(f"{name} = {value}" for name, value in settings.items())
        ax = canvas.axes(ax, estimand, "Share of replications at or below", title)
        x = np.append(shares.index[:1], shares.index)
        lines = [
            ax.step(x, np.append(0.0, y), where="post", **style)[0]
            for y, style in zip(shares.to_numpy().T, canvas.line_styles(), strict=False)
        ]
        canvas.legend(ax, lines, list(shares), corner="upper left")
        return ax

    def _check(self, column: str, wanted: list[Any]) -> None:
        known = self.results[column].dropna().unique().tolist()
        if unknown := [name for name in wanted if name not in known]:
            raise InputError(f"There is no {column} {unknown[0]!r}, only {listing(known, 30)}.")


def _mean(values: Array) -> float:
    return values.mean() if len(values) else np.nan


def _median(values: Array) -> float:
    return np.median(values) if len(values) else np.nan


def _sd(values: Array) -> float:
    return values.std(ddof=1) if len(values) > 1 else np.nan


def _mcse(values: Array) -> float:
    """Return the standard error of the mean."""
    return _sd(values) / np.sqrt(len(values))


@np.errstate(all="ignore")
def _performance(records: pd.DataFrame, total: int) -> dict[str, Any]:
    records = records.dropna(subset="estimate")
    truth, estimate, se, lower, upper = (
        records[["truth", "estimate", "se", "lower", "upper"]].to_numpy(dtype=float).T
    )
    known, bounded = ~np.isnan(truth), ~(np.isnan(lower) | np.isnan(upper))
    error, covered = (
        (estimate - truth)[known],
        ((lower <= truth) & (truth <= upper))[known & bounded],
    )
    rmse, coverage = np.sqrt(_mean(error**2)), np.float64(_mean(covered))
    return {
        "truth": _mean(truth[known]),
        "mean": _mean(estimate),
        "bias": _mean(error),
        "bias_mcse": _mcse(error),
        "median_bias": _median(error),
        "sd": _sd(error if known.any() else estimate),
        "mean_se": _mean(se[~np.isnan(se)]),
        "rmse": rmse,
        "rmse_mcse": _mcse(error**2) / (2 * rmse) if rmse else 0.0,
        "coverage": coverage,
        "coverage_mcse": np.sqrt(coverage * (1 - coverage) / len(covered)),
        "coverage_all": coverage * len(covered) / total,
        "median_width": _median((upper - lower)[bounded]),
        "replications": total,
        "failed": total - len(records),
        "unconverged": int((~records["converged"]).sum()),
        "warned": int((records["warning"] != "").sum()),
    }


@np.errstate(all="ignore")
def _contest(first: Array, second: Array, truth: Array, lower_is_better: bool) -> dict[str, Any]:
    # Two models that rank the rows alike have the same AUC, but for rounding.
    tied = np.isclose(first, second, rtol=1e-12, atol=0.0)
    second = np.where(tied, first, second)
    ahead = first < second if lower_is_better else first > second
    won = np.where(np.isnan(truth), ahead, np.abs(first - truth) < np.abs(second - truth))
    statistic, pvalue = _kolmogorov_smirnov(first, second) if len(first) > 1 else (np.nan, np.nan)
    return {
        "first": _mean(first),
        "second": _mean(second),
        "difference": _mean(first - second),
        "difference_mcse": _mcse(first - second),
        "ks_statistic": statistic,
        "ks_pvalue": pvalue,
        "wins": _mean(won),
        "ties": _mean(tied),
        "losses": _mean(~won & ~tied),
        "pairs": len(first),
    }


def _kolmogorov_smirnov(first: Array, second: Array) -> tuple[float, float]:
    """Test two samples of one size exactly, by Gnedenko and Korolyuk's formula.

    SciPy's exact method warns, and gives up, when rounding takes its sum just above 1.
    """
    statistic, n = stats.ks_2samp(first, second, method="asymp").statistic, len(first)
    if not (gap := round(statistic * n)):
        return 0.0, 1.0
    paths = stats.binom.pmf(np.arange(n, -1, -gap), 2 * n, 0.5)
    return statistic, min(2 * (paths[1::2].sum() - paths[2::2].sum()) / paths[0], 1.0)
