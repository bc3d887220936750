"""A posterior in ArviZ's layout."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from plinkglm._version import __version__
from plinkglm.arrays import Array, Rows, evenly_spaced, numbered_copies
from plinkglm.bayes.criteria import check_unit
from plinkglm.design.inputs import Inputs
from plinkglm.exceptions import InputError, needs_extra
from plinkglm.likelihoods.mixed.likelihood import ROUGH_TOLERANCE, MixedLikelihood
from plinkglm.likelihoods.mixed.regression import MixedRegression
from plinkglm.parallel import Seed

if TYPE_CHECKING:
    from plinkglm.models.results.posterior import Posterior

#: Draws times observations. The log likelihood then takes 2 GB.
MAX_CELLS = 250_000_000
_UNITS = ("observation", "row", "group")
_SAMPLE = ("chain", "draw")
#: ArviZ's LOO fails on a log likelihood that varies less than this, as a sure outcome's does.
_FLAT = 1e-9


def to_arviz(
    posterior: Posterior, unit: str | None, draws: int | None, pointwise: bool, rng: Seed
) -> Any:
    """Do the work of `Posterior.to_arviz`."""
    check_unit(unit, isinstance(posterior.model.regression, MixedRegression), _UNITS)
    unit = unit or "observation"
    chains, length, _ = posterior._samples.thetas.shape
    chosen = _choose_draws(chains, length, draws)
    if pointwise:
        _check_size(posterior.model.inputs.rows, unit, chosen.size)
    with needs_extra("arviz", "to_arviz() needs ArviZ"):
        import arviz
        import xarray

    groups = _parameters(posterior, chosen)
    if pointwise:
        rng = np.random.default_rng([posterior._seed, 1] if rng is None else rng)
        groups |= _pointwise(posterior, chosen, unit, rng)
    about = {"inference_library": "plinkglm", "inference_library_version": __version__}
    sample = dict(zip(_SAMPLE, map(np.arange, chosen.shape), strict=True))
    datasets: dict[str, Any] = {
        name: xarray.Dataset(variables, labels | ({} if name == "observed_data" else sample), about)
        for name, (variables, labels) in groups.items()
    }
    if arviz.__version__.startswith("0."):  # Its functions refuse a DataTree.
        return arviz.InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)


#: The variables and the coordinates of a dataset.
Group = tuple[dict[str, Any], dict[str, Any]]


def _choose_draws(chains: int, length: int, draws: int | None) -> Array:
    """Return the positions of evenly spaced draws, with a row per chain."""
    if draws is not None and not (isinstance(draws, Integral) and int(draws) >= 4 * chains):
        raise InputError(
            f"draws must be a whole number from {4 * chains}, which is four for each of the "
            f"{chains} chains, but it is {draws!r}."
        )
    steps = evenly_spaced(length, length if draws is None else int(draws) // chains)
    return length * np.arange(chains)[:, None] + steps


def _repeats(rows: Rows, unit: str) -> Array:
    """Return the number of entries that each row becomes."""
    return rows.weighted_trials if unit == "observation" else np.ones(len(rows))


def _check_size(rows: Rows, unit: str, draws: int) -> None:
    repeats = _repeats(rows, unit)
    if unit == "observation":
        counts = np.r_[repeats, rows.weights * (0 if rows.trials is None else rows.response)]
        if (counts != np.rint(counts)).any():
            raise InputError(
                "ArviZ has no weights, so each observation is listed, but some weights or counts "
                "are not whole numbers. Pass unit='row' for a weighted term per row, or "
                "pointwise=False for the parameters alone."
            )
    if (count := int(repeats.sum())) * draws > MAX_CELLS:
        remedies = [f"draws={MAX_CELLS // count}"] * (MAX_CELLS // count >= 400)
        remedies += ["unit='row'"] * (len(rows) * draws <= MAX_CELLS)
        raise InputError(
            f"The export would hold {draws:,} draws of {count:,} observations, above the limit of "
            f"{MAX_CELLS:,} values. Pass {' or '.join([*remedies, 'pointwise=False'])}. "
            "criteria() gives LOO and WAIC at any size."
        )


def _variable_names(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """Make names that xarray allows: no slash, and none that a dimension has."""
    known, allowed = set(taken), []
    for name in names:
        name = name.replace("/", "\N{DIVISION SIGN}")
        while name in known:
            name += "_"
        known.add(name)
        allowed.append(name)
    return allowed


def _parameters(posterior: Posterior, chosen: Array) -> dict[str, Group]:
    names = _variable_names(posterior.draws.columns, _SAMPLE)
    columns = zip(names, posterior.draws.to_numpy().T, strict=True)
    groups: dict[str, Group] = {"posterior": ({n: (_SAMPLE, v[chosen]) for n, v in columns}, {})}
    # Among the parameters, ArviZ 1 would want a panel for each effect, and refuse to plot at all.
    if (effects := posterior._effects) is not None:
        schema = posterior.model.inputs.schema
        labels = {"group": schema.group_levels, "effect": schema.specs["exog_re"].names}
        values = (*_SAMPLE, *labels), effects[chosen].astype(float)
        groups["random_effects"] = {"b": values}, labels
    return groups


def _observations(rows: Rows, unit: str, binary: bool) -> tuple[Rows, Array]:
    """Return a row for each entry, and the position of the training row that it comes from."""
    source, within = numbered_copies(np.rint(_repeats(rows, unit)).astype(np.intp))
    if unit != "observation":
        return rows, source
    listed = replace(rows.take(source), freq_weights=None, trials=None)
    if binary:  # A row's events come first.
        events = np.rint(rows.weights * rows.response)[source]
        listed = replace(listed, endog=(within < events).astype(float))
    return listed, source


def _row_labels(inputs: Inputs, source: Array) -> Array:
    """Return the labels in a type that netCDF can hold."""
    index = inputs.index
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iufM":
        return index.to_numpy()[source]
    return np.array(pd.Index(index.to_flat_index()).map(str), dtype=object)[source]


def _pointwise(
    posterior: Posterior, chosen: Array, unit: str, rng: np.random.Generator
) -> dict[str, Group]:
    inputs, regression = posterior.model.inputs, posterior.model.regression
    schema, draws = inputs.schema, posterior._draws.take(chosen.ravel())
    rows, source = _observations(inputs.rows, unit, schema.response.binary)
    kind = "float64" if not schema.response.binary else "int8" if rows.trials is None else "int64"
    replicates = np.empty((len(draws), len(rows)), dtype=kind)
    loglike = np.empty((len(draws), 0 if unit == "group" else len(rows)))
    for block, outcomes in draws.by_rows(rows):
        replicates[:, block] = outcomes.simulate(rng)
        if unit != "group":
            loglike[:, block] = outcomes.loglike() * outcomes.rows.weights

    labels = {
        "observation": np.arange(len(rows)),
        "row": ("observation", _row_labels(inputs, source)),
    }
    own = labels
    if unit == "group" and isinstance(regression, MixedRegression):
        likelihood = MixedLikelihood(regression, rows, ROUGH_TOLERANCE)
        loglike, own = likelihood.loglike_by_group(draws.thetas), {"group": schema.group_levels}
    _unflatten(loglike, rng)
    (name,) = _variable_names(schema.response_names[:1], [*_SAMPLE, *labels, "group"])

    def sampled(values: Array, along: dict[str, Any]) -> Group:
        return {name: ((*_SAMPLE, next(iter(along))), values.reshape(*chosen.shape, -1))}, along

    observed = rows.response.astype(kind if (rows.response % 1 == 0).all() else float)
    return {
        "log_likelihood": sampled(loglike, own),
        "posterior_predictive": sampled(replicates, labels),
        "observed_data": ({name: ("observation", observed)}, labels),
    }


def _unflatten(loglike: Array, rng: np.random.Generator) -> None:
    """Spread, by less than `_FLAT`, each column in which most importance weights are equal."""
    flat = np.flatnonzero((loglike > loglike.max(axis=0) - _FLAT).mean(axis=0) > 0.5)
    loglike[:, flat] -= _FLAT * rng.random((len(loglike), len(flat)))
