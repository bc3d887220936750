"""Predictive checks: does a statistic of the data look like those of the model's replicates?"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from plinkglm import plots
from plinkglm.arguments import one_or_several, read_count
from plinkglm.arrays import BLOCK, Array, Rows, blocks
from plinkglm.bayes.pointwise import Draws
from plinkglm.diagnostics.envelopes import require_random_sample
from plinkglm.diagnostics.residuals import written_out
from plinkglm.exceptions import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Statistic: TypeAlias = str | Callable[[Array], float]
Statistics: TypeAlias = Statistic | Iterable[Statistic] | Mapping[str, Statistic]

_NAMED: dict[str, Callable[[Array], float]] = {
    "mean": np.mean,
    "std": lambda y: float(np.std(y, ddof=1)),
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "zeros": lambda y: float(np.mean(y == 0)),
}
#: The default number of replications keeps replications x rows near this.
_AFFORDABLE = 30_000_000
_FEWEST, _USUAL, _MOST = 200, 1000, 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck:
    """Statistics of the response, and of responses replicated from the fit.

    Attributes
    ----------
    observed : Series
        Each statistic of the data.
    replicated : DataFrame
        A row per replicate, and a column per statistic.
    """

    observed: pd.Series
    replicated: pd.DataFrame

    @property
    def pvalues(self) -> pd.Series:
        """The share of replicates at or above the data. Values near 0 or 1 show a misfit."""
        # The same values in another order have a sum that differs in its last digits.
        ties = np.isclose(self.replicated, self.observed, rtol=1e-12, atol=0)
        reached = ((self.replicated >= self.observed) | ties).where(self.replicated.notna())
        return reached.astype(float).mean().rename("pvalue")

    def summary_frame(self) -> pd.DataFrame:
        """Return each statistic with the mean and central 95% of its replicates, and its p."""
        lower, upper = (self.replicated.quantile(share) for share in (0.025, 0.975))
        columns = {"observed": self.observed, "mean": self.replicated.mean()}
        return pd.DataFrame({**columns, "lower": lower, "upper": upper, "pvalue": self.pvalues})

    def __repr__(self) -> str:
        return repr(self.summary_frame())

    def plot(self, statistic: str | None = None, ax: Axes | None = None) -> Axes:
        """Draw the replicates of one statistic, by default the first, with the data's value."""
        name = self.observed.index[0] if statistic is None else statistic
        if name not in self.observed.index:
            raise InputError(
                f"statistic must be one of {self.observed.index.tolist()}, but it is {name!r}."
            )
        title = f"Predictive check, p = {self.pvalues[name]:.3g}"
        return plots.predictive_check(self.replicated[name], self.observed[name], title, ax=ax)


def replication_count(asked: int | None, rows: Rows) -> int:
    """Check the number of replications, or choose one."""
    if asked is None:
        return int(np.clip(_AFFORDABLE // rows.weights.sum(), _FEWEST, _USUAL))
    return read_count(asked, "replications", most=_MOST)


def predictive_check(
    draws: Draws, rows: Rows, statistics: Statistics, rng: np.random.Generator
) -> PredictiveCheck:
    """Replicate the response once under each draw, and apply the statistics to each replicate."""
    require_random_sample(rows, "A predictive check")
    functions, rows = _by_name(statistics), written_out(rows)

    def measure(response: Array) -> list[float]:
        # Each function gets a copy, which it may sort in place.
        return [_number(name, f(response.astype(float))) for name, f in functions.items()]

    observed = pd.Series(measure(rows.response), list(functions))
    if observed.isna().any():
        raise InputError(f"The statistic {observed.isna().idxmax()!r} is NaN on the response.")
    replicated = [measure(response) for response in _replicates(draws, rows, rng)]
    return PredictiveCheck(observed, pd.DataFrame(replicated, columns=observed.index))


def _replicates(draws: Draws, rows: Rows, rng: np.random.Generator) -> Iterator[Array]:
    if draws.effects is None and (draws.thetas == draws.thetas[0]).all():
        outcomes = draws.take(slice(1)).outcomes(rows)
        yield from (outcomes.simulate(rng)[0] for _ in range(len(draws)))
    else:
        for block in blocks(len(draws), max(4 * BLOCK // len(rows), 4)):
            yield from draws.take(block).outcomes(rows).simulate(rng)


def _by_name(statistics: Statistics) -> dict[str, Callable[[Array], float]]:
    if isinstance(statistics, Mapping):
        named = dict(statistics)
    else:
        named = {}
        for statistic in one_or_several(statistics):
            name = statistic if isinstance(statistic, str) else getattr(statistic, "__name__", "")
            unusable = name in named or name in ("", "<lambda>")
            named[f"statistic_{len(named) + 1}" if unusable else name] = statistic
    functions = {name: _NAMED.get(s, s) if isinstance(s, str) else s for name, s in named.items()}
    if not functions or not all(map(callable, functions.values())):
        raise InputError(
            f"statistic must be a function of the response, one of {list(_NAMED)}, or a list or "
            f"dict of these, but it is {statistics!r}."
        )
    return functions  # type: ignore[return-value]


def _number(name: str, value: object) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise InputError(
            f"The statistic {name!r} must return one number, but it returned "
            f"{type(value).__name__} of shape {array.shape}. Pass a list for several statistics."
        )
    return float(array.item())
