"""Which units each fold of a cross-validation holds out.

A row of counts, or one with a frequency weight, stands for many independent units. They are
shared out among the folds one by one, so aggregated data are validated like the rows behind them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from plinkglm.arrays import Array, Rows
from plinkglm.design import Inputs
from plinkglm.exceptions import InputError
from plinkglm.parallel import Seed

#: Each fold is a fit, so leaving one out is refused on large data.
MAX_FOLDS = 10_000
#: The most units that NumPy can draw from without replacement.
_MOST_UNITS = 10**9 - 1


@dataclass(frozen=True, eq=False)
class Units:
    """Lots of identical units. A binary row is up to two lots: its events and its non-events."""

    row: Array
    response: Array
    count: Array

    @classmethod
    def of(cls, rows: Rows) -> Units:
        repeats = rows.repeats
        if rows.trials is None:
            return cls(np.arange(len(rows)), rows.response, repeats)
        counts = repeats[:, None] * np.column_stack([rows.trials - rows.response, rows.response])
        row, outcome = np.nonzero(counts)
        return cls(row, outcome.astype(float), counts[row, outcome])

    def inputs(self, whole: Inputs, lots: Array, count: Array) -> Inputs:
        """Return ``count`` units of each of some lots, as weighted rows of one trial."""
        inputs = whole.take(self.row[lots])
        weights = None if (count == 1).all() else count
        rows = replace(inputs.rows, endog=self.response[lots], trials=None, freq_weights=weights)
        return replace(inputs, rows=rows)


class Fold(NamedTuple):
    """The lots that are tested, and how many units of each; by default all others train."""

    lots: Array
    tested: Array
    training_lots: Array | None = None

    def training(self, units: Units) -> tuple[Array, Array]:
        """Return the lots to train on, and how many units of each."""
        if self.training_lots is not None:
            return self.training_lots, units.count[self.training_lots]
        left = units.count.copy()
        left[self.lots] -= self.tested
        lots = np.flatnonzero(left)
        return lots, left[lots]


class Split(NamedTuple):
    """Folds, and the cluster of each lot if whole groups are held out together."""

    units: Units
    folds: list[Fold]
    clusters: Array | None


def split(models: Sequence[Inputs], cv: Any, cv_groups: Any, rng: Seed) -> Split:
    """Make the folds that some models of the same rows will share."""
    inputs, rng = models[0], np.random.default_rng(rng)
    units, binary = Units.of(inputs.rows), inputs.schema.response.binary
    counted = isinstance(cv, int | np.integer) and not isinstance(cv, bool)
    groups: Array | None
    if cv_groups is not None:
        if not (counted or _is_splitter(cv)):
            raise InputError("cv already says which rows are held out, so leave out cv_groups.")
        groups = _labels(inputs, cv_groups, "cv_groups")
    else:
        groups = _own_groups(models)
    clusters = None if groups is None else groups[units.row]
    strata = units.response if binary else np.zeros(len(units.row))

    if counted and clusters is None:
        folds = _stratified(units, strata, cv, rng)
    elif counted and clusters is not None:
        folds = _by_label(units, _deal_groups(clusters, units.count, strata, cv, rng)[clusters])
    elif _is_splitter(cv):
        rows = inputs.rows
        target = rows.response > 0 if binary else rows.response
        pairs = cv.split(rows.exog, target, *([] if cv_groups is None else [groups]))
        folds = _by_position(units, pairs, len(rows))
    elif isinstance(cv, str) or (hasattr(cv, "__len__") and all(map(pd.api.types.is_scalar, cv))):
        labels = _labels(inputs, cv, "cv")
        _check_count(len(np.unique(labels)), len(labels), "rows")
        folds = _by_label(units, labels[units.row])
    elif isinstance(cv, Iterable):
        folds = _by_position(units, cv, len(inputs.rows))
    else:
        raise InputError(
            f"cv is {cv!r}. Pass a number of folds, each row's fold, or a scikit-learn splitter."
        )
    for number, fold in enumerate(folds if binary else [], 1):
        if not np.ptp(units.response[fold.training(units)[0]]):
            raise InputError(
                f"Fold {number} of {len(folds)} holds out every row of one outcome, so no model "
                "can be fitted to the rest. Use folds that each leave some of both outcomes."
            )
    return Split(units, folds, clusters)


def _is_splitter(cv: Any) -> bool:
    return not isinstance(cv, str | pd.Series) and hasattr(cv, "split")


def _labels(inputs: Inputs, value: Any, argument: str) -> Array:
    labels = inputs.per_row_labels(value, argument)
    if (missing := np.flatnonzero(labels < 0)).size:
        raise InputError(
            f"{argument} is missing in {missing.size} of the model's rows, such as row "
            f"{inputs.index[missing[0]]}. Fill those in, or drop the rows."
        )
    return np.unique(labels, return_inverse=True)[1]


def _own_groups(models: Sequence[Inputs]) -> Array | None:
    """Return the groups of the mixed models: the coarsest, if they are nested."""
    found = [inputs.rows.groups for inputs in models if inputs.rows.groups is not None]
    coarsest = min(found, key=np.max, default=None)
    if any(pd.Series(coarsest).groupby(groups).nunique().max() > 1 for groups in found):
        raise InputError(
            "The mixed models have different groups, and neither lies inside the other. "
            "Say which groups to hold out with cv_groups=."
        )
    return coarsest


def _check_count(folds: int, available: float, what: str) -> None:
    if not 2 <= folds <= min(available, MAX_FOLDS):
        raise InputError(
            f"cv asks for {folds:,} folds of {available:,.0f} {what}. Use from 2 to "
            f"{min(available, MAX_FOLDS):,.0f} folds."
        )


def _stratified(units: Units, strata: Array, size: int, rng: np.random.Generator) -> list[Fold]:
    """Draw folds whose numbers of events differ by at most one, as do their sizes."""
    # A fractional weight is no number of units, so its lot stays whole.
    pieces = np.where(units.count % 1 == 0, units.count, 1).astype(np.int64)
    _check_count(size, pieces.sum(), "observations")
    left, folds = pieces.copy(), []
    members = [np.flatnonzero(strata == value) for value in np.unique(strata)]
    edges = np.cumsum([0, *(pieces[lots].sum() for lots in members)])
    for number in range(size):
        # As many as dealing the sorted units round the folds would give this one.
        quotas = np.diff((edges + size - 1 - number) // size)
        drawn = np.zeros_like(left)
        for lots, quota in zip(members, quotas, strict=True):
            if left[lots].sum() <= _MOST_UNITS:
                drawn[lots] = rng.multivariate_hypergeometric(left[lots], quota)
            else:
                drawn[lots] = rng.binomial(left[lots], 1 / (size - number))
        left -= drawn
        lots = np.flatnonzero(drawn)
        folds.append(Fold(lots, drawn[lots] * (units.count[lots] / pieces[lots])))
    return folds


def _deal_groups(
    clusters: Array, count: Array, strata: Array, size: int, rng: np.random.Generator
) -> Array:
    """Return each group's fold. Groups with similar numbers of events go to different folds."""
    totals, events = np.bincount(clusters, count), np.bincount(clusters, count * strata)
    _check_count(size, len(totals), "groups")
    order = np.lexsort((rng.random(len(totals)), totals, events))[::-1]
    rounds = np.tile(np.arange(size), (-(-len(order) // size), 1))
    folds = np.empty_like(order)
    folds[order] = rng.permuted(rounds, axis=1).ravel()[: len(order)]
    return folds


def _by_label(units: Units, labels: Array) -> list[Fold]:
    members = (np.flatnonzero(labels == label) for label in np.unique(labels))
    return [Fold(lots, units.count[lots]) for lots in members]


def _by_position(units: Units, pairs: Iterable[Any], n_rows: int) -> list[Fold]:
    """Read pairs of training and test positions among the model's rows."""
    folds: list[Fold] = []
    for pair in pairs:
        chosen = np.zeros((2, n_rows), dtype=bool)
        try:
            training, test = pair
            chosen[0, np.asarray(training)], chosen[1, np.asarray(test)] = True, True
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(
                f"cv must yield (train, test) positions among the {n_rows:,} rows that the model "
                f"uses, which leave out any with missing values ({error})."
            ) from None
        if chosen.all(axis=0).any() or not chosen.any(axis=1).all():
            raise InputError(
                f"Fold {len(folds) + 1} of cv needs some rows to train on, and others to test."
            )
        training, test = (np.flatnonzero(side[units.row]) for side in chosen)
        folds.append(Fold(test, units.count[test], training))
        if len(folds) > MAX_FOLDS:
            raise InputError(f"cv yields more than {MAX_FOLDS:,} folds, which is the limit.")
    if not folds:
        raise InputError("cv yields no folds. A generator can be used only once, so pass a list.")
    return folds
