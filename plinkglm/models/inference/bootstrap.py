"""The ordinary and the cluster bootstrap, for any of the models."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from plinkglm.arrays import Array, numbered_copies
from plinkglm.design.inputs import Inputs
from plinkglm.design.schema import SPEC_FIELDS
from plinkglm.design.table import Table
from plinkglm.estimation.sandwich import Dependence
from plinkglm.exceptions import IdentificationError, InputError
from plinkglm.parallel import Seed, run_tasks, spawn_seeds

if TYPE_CHECKING:
    from plinkglm.models.base import Model


def resample(
    model: Model,
    recipe: dict[str, Any],
    dependence: Dependence,
    replications: int,
    rng: Seed,
    n_jobs: int | None,
    progress: bool | None,
) -> Array:
    """Fit bootstrap samples as ``recipe`` says, and return the parameters of those that succeed."""
    refit = _Refit(type(model), _arrays_only(model.inputs), model._options, recipe, dependence)
    seeds = spawn_seeds(rng, replications)
    found = run_tasks(refit, seeds, n_jobs=n_jobs, progress=progress, description="Bootstrap")
    estimates = [params for params in found if not isinstance(params, str)]
    if len(estimates) < max(replications / 2, 2):
        reason = next(params for params in found if isinstance(params, str))
        raise IdentificationError(
            f"Only {len(estimates)} of {replications} bootstrap samples could be fitted, too few "
            f"to stand for the rest. Use a sandwich covariance. The first failure: {reason}"
        )
    return np.array(estimates)


def _arrays_only(inputs: Inputs) -> Inputs:
    """Leave out the user's data and functions, which a worker process does not need."""
    schema = inputs.schema
    specs: dict[str, Any] = {
        name: replace(spec, expressions={})
        for name in SPEC_FIELDS.values()
        if (spec := getattr(schema, name))
    }
    schema = replace(schema, roles={}, **specs)
    return replace(inputs, schema=schema, variables=None, source=Table.of_length(0))


@dataclass(frozen=True, eq=False)
class _Refit:
    """Draws one sample from a seed, and returns its estimates or the reason that it has none."""

    model_class: type[Model]
    inputs: Inputs
    options: dict[str, Any]
    recipe: dict[str, Any]
    dependence: Dependence

    def __call__(self, seed: np.random.SeedSequence) -> Array | str:
        counts = self._counts(np.random.default_rng(seed))
        sample = self._rows(counts) if self.inputs.rows.groups is None else self._groups(counts)
        try:
            fit = self.model_class._from_inputs(sample, **self.options)._estimate(**self.recipe)
        except (IdentificationError, InputError) as error:
            return str(error)
        return np.asarray(fit.params) if fit.converged else "The optimiser did not converge."

    def _counts(self, rng: np.random.Generator) -> Array:
        """Draw the number of times that each unit occurs in the sample."""
        repeats = self.dependence.repeats
        if not self.dependence.clusters:
            return rng.multinomial(round(repeats.sum()), repeats / repeats.sum()).astype(float)
        (codes,) = self.dependence.clusters
        count = codes.max() + 1
        return repeats * np.bincount(rng.integers(count, size=count), minlength=count)[codes]

    def _rows(self, counts: Array) -> Inputs:
        drawn = np.flatnonzero(counts)
        sample = self.inputs.take(drawn)
        return replace(sample, rows=replace(sample.rows, freq_weights=counts[drawn]))

    def _groups(self, counts: Array) -> Inputs:
        """Each copy of a group is a group of its own, with another random effect."""
        groups, counts = np.asarray(self.inputs.rows.groups), counts.astype(np.intp)
        drawn, copy = numbered_copies(counts[groups])
        codes = (np.cumsum(counts) - counts)[groups[drawn]] + copy
        sample = self.inputs.take(drawn)
        schema = replace(sample.schema, group_levels=list(range(counts.sum())))
        return replace(sample, rows=replace(sample.rows, groups=codes), schema=schema)
