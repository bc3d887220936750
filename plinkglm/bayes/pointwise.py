"""Visit the draws x rows matrix a few rows at a time, and each kind of row once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from plinkglm.arrays import BLOCK, Array, Rows, blocks, evenly_spaced
from plinkglm.likelihoods.outcomes import Outcomes
from plinkglm.likelihoods.patterns import pattern_keys
from plinkglm.likelihoods.protocol import Regression

#: Elements in a block. Each block repeats the work that depends on the draws alone.
_ELEMENTS = 4 * BLOCK


def distinct_observations(rows: Rows) -> tuple[Rows, Array]:
    """Return one unweighted row of each kind, response included, and the kind of every row."""
    columns = [pattern_keys(rows), rows.response, rows.trials, rows.var_weights]
    frame = pd.DataFrame(dict(enumerate(column for column in columns if column is not None)))
    kind = frame.groupby(list(frame), sort=False).ngroup().to_numpy()
    first = np.unique(kind, return_index=True)[1]
    return replace(rows.take(first), freq_weights=None, sampling_weights=None), kind


@dataclass(frozen=True, eq=False)
class Draws:
    """Parameter vectors ``(m, k)`` with any latent effects: a posterior, or a single estimate."""

    regression: Regression
    thetas: Array
    effects: Array | None = None

    def __len__(self) -> int:
        return len(self.thetas)

    def take(self, index: Array | slice) -> "Draws":
        """Return some of the draws."""
        effects = None if self.effects is None else self.effects[index]
        return Draws(self.regression, self.thetas[index], effects)

    def thinned(self, wanted: int) -> "Draws":
        """Return at most ``wanted`` evenly spaced draws."""
        return self.take(evenly_spaced(len(self), wanted))

    def outcomes(self, rows: Rows) -> Outcomes:
        """Return the distribution of every row under every draw."""
        return self.regression.outcomes(self.thetas, rows, self.effects)

    def by_rows(self, rows: Rows) -> Iterator[tuple[slice, Outcomes]]:
        """Yield consecutive blocks of rows, with their distributions under every draw."""
        for block in blocks(len(rows), max(_ELEMENTS // len(self), 32)):
            yield block, self.outcomes(rows.take(block))

    def per_row(self, rows: Rows, summarize: Callable[[Outcomes], Array]) -> Array:
        """Join along their last axis the summaries of blocks of rows. They see no weights."""
        distinct, kind = distinct_observations(rows) if len(self) > 1 else (rows, slice(None))
        parts = [summarize(outcomes) for _, outcomes in self.by_rows(distinct)]
        return np.concatenate(parts, axis=-1)[..., kind]
