"""Greedy selection of a model's terms by an information criterion."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from plinkglm.arguments import read_choice
from plinkglm.design import caller_namespace
from plinkglm.exceptions import ConvergenceWarning, IdentificationError, InputError, warn
from plinkglm.parallel import progress_bar
from plinkglm.selection.recipes import Attempt, Recipe, attempt_all
from plinkglm.selection.terms import Scope, Terms

#: A step must gain more than the optimiser's own error.
_SMALLEST_GAIN = 1e-6
#: A candidate is passed over unfitted only if it must lose by more than any such error.
_MARGIN = 0.1


def stepwise(
    model: Any,
    data: Any = None,
    direction: str = "both",
    criterion: str = "aic",
    *,
    keep: str | Iterable[str] = (),
    start: str | Iterable[str] | None = None,
    submodel: str = "both",
    n_jobs: int | None = None,
    progress: bool | None = None,
    eval_env: Any = 0,
    **options: Any,
) -> Any:
    """Add or drop one term at a time, for as long as AIC or BIC falls.

    Every candidate uses the rows of the largest model. A factor or a spline moves as a whole, an
    interaction is present only with its margins, and intercepts, offsets, random terms and the
    fixed part of a random slope stay.

    Parameters
    ----------
    model : str, model or fit
        The largest model to consider. A formula with a bar or ``groups=`` is a `PowerLinkGLMM`,
        one with ``family=`` or ``dispersion_formula=`` a `DoubleGLM`, and any other a
        `PowerLinkGLM`.
    data : DataFrame, optional
        The formula's data.
    direction : {"both", "forward", "backward"}
        Whether terms may be added, dropped, or either.
    criterion : {"aic", "bic"}
    keep : str or list of str
        Terms that always stay. Those of a submodel are named like its parameters, as in
        ``"disp_x"`` or ``"scale_C(g)"``.
    start : str or list of str, optional
        The terms to start from. By default none going forward, and otherwise all.
    submodel : {"both", "mean", "dispersion", "scale"}
        Whose terms are searched. The other part keeps all of its own.
    n_jobs, progress, eval_env
        As in `compare_links`.
    **options
        Arguments of ``from_formula``, such as ``link``, and of ``fit``.

    Returns
    -------
    Results
        The final fit. Its ``path`` is a DataFrame with a row per step: the ``action``, the
        ``term``, the criteria and the formulas after it, and any candidates that were ``skipped``
        because they could not be fitted. Its standard errors do not allow for the selection.

    Examples
    --------
    >>> import plinkglm as plg
    >>> cpus = plg.datasets.load_cpus()
    >>> fit = plg.stepwise("perf ~ syct + mmax + cach + chmin", cpus, family="gamma")
    >>> fit.path[["action", "term"]].to_numpy().tolist()
    [['start', ''], ['drop', 'chmin']]
    >>> fit.model.formula
    'perf ~ syct + mmax + cach'
    """
    direction = read_choice(direction, "direction", ["both", "forward", "backward"])
    criterion = read_choice(criterion, "criterion", ["aic", "bic"])
    submodel = read_choice(submodel, "submodel", ["both", "mean", "dispersion", "scale"])
    recipe = Recipe.of(model, data, None, options, caller_namespace(eval_env, 1))
    if recipe.is_bayesian:
        raise InputError("stepwise ranks by AIC or BIC, so pass posterior.model, not a posterior.")
    scope = Scope(recipe.inputs)
    kept = scope.required() | scope.find(keep, "keep") | _unsearched(scope, submodel)
    if recipe.options.get("reml") and any(not t.prefix and t not in kept for t in scope.terms):
        raise InputError(
            "A restricted likelihood cannot compare two means. Use reml=False, or search only "
            "the dispersion with submodel='dispersion'."
        )
    if start is None and direction != "forward":
        first = frozenset(scope.terms)
    else:
        first = kept | scope.find(() if start is None else start, "start")

    # Under sampling weights the criteria use the covariance, and so any clusters.
    weighted = recipe.inputs.rows.sampling_weights is not None
    search = _Search(recipe if weighted else recipe.bare(), criterion, n_jobs)
    chosen, path = search.run(first, kept, direction, progress)
    if skipped := [step["skipped"] for step in path if step["skipped"]]:
        warn(
            "Some candidates could not be fitted, and were passed over; fit.path['skipped'] lists "
            f"them all. The first: {skipped[0].splitlines()[0]}",
            ConvergenceWarning,
        )
    fit = _candidate(recipe, chosen).fit()
    fit.path = pd.DataFrame(path).rename_axis("step")
    return fit


def _unsearched(scope: Scope, submodel: str) -> Terms:
    if submodel == "both":
        return frozenset()
    if submodel != "mean" and scope.inputs.schema.scale is None:
        raise InputError(f"submodel is {submodel!r}, but the model has no {submodel}_formula.")
    return frozenset(term for term in scope.terms if bool(term.prefix) == (submodel == "mean"))


def _candidate(recipe: Recipe, chosen: Terms) -> Recipe:
    """Return the recipe for some terms.

    Terms that fit every covariate pattern exactly, as an intercept alone does, have the same
    likelihood at any alpha. It is then no parameter, and is fixed at 1.
    """
    recipe = replace(recipe, inputs=Scope(recipe.inputs).narrowed(chosen))
    link = recipe.model_options.get("link")
    if link is not None and link.alpha is None and not recipe.model().identifies_alpha:
        return recipe.with_options(link=link.with_alpha(1.0))
    return recipe


class _Scored(NamedTuple):
    """A candidate's entries in the path, and what they say of the models nested in it."""

    row: dict[str, float]
    #: Whether ``llf`` is a global maximum, and each parameter has the criterion's plain price.
    bounds_nested: bool


def _criteria(recipe: Recipe, chosen: Terms) -> _Scored:
    fit = _candidate(recipe, chosen).fit()
    if not fit.converged:
        raise IdentificationError("The fit did not converge.")
    llf = fit.llf_restricted if getattr(fit, "reml", False) else fit.llf
    shift = 2 * (fit.llf - llf + fit.llf_spike)
    row = {"n_params": len(fit.params), "llf": llf, "aic": fit.aic + shift, "bic": fit.bic + shift}
    if "link" not in recipe.model_options:
        return _Scored(row, False)
    is_plain = fit.method == "Maximum likelihood" and recipe.inputs.rows.sampling_weights is None
    return _Scored(row | {"alpha": fit.alpha}, is_plain and fit.model.likelihood.unimodal)


class _Search:
    """Walks between sets of terms, and fits each set at most once, if it has a chance."""

    def __init__(self, recipe: Recipe, criterion: str, n_jobs: int | None) -> None:
        self.recipe, self.criterion, self.n_jobs = recipe, criterion, n_jobs
        self.scope = Scope(recipe.inputs)
        self.tried: dict[Terms, Attempt] = {}

    def run(
        self, chosen: Terms, kept: Terms, direction: str, progress: bool | None
    ) -> tuple[Terms, list[dict[str, Any]]]:
        path, action, label = [], "start", ""
        with progress_bar(None, "Selecting terms", progress) as bar:
            while True:
                terms = [] if direction == "forward" else [*self.scope.deletions(chosen, kept)]
                terms += [] if direction == "backward" else self.scope.additions(chosen)
                moves = {t: chosen ^ {t} for t in terms if self._may_beat(chosen ^ {t}, chosen)}
                bar.update(self._fit([chosen, *moves.values()]))
                here = self.tried[chosen]
                reasons = [
                    f"{term.label}: {self.tried[move].reason}"
                    for term, move in moves.items()
                    if self.tried[move].error is not None
                ]
                if here.error is not None and self.scope.is_model(chosen):
                    reasons.insert(0, f"the starting model: {here.reason}")
                step = {"action": action, "term": label, **(here.value.row if here.value else {})}
                path.append(step | self.scope.formulas(chosen) | {"skipped": "\n".join(reasons)})

                best = min(moves, key=lambda term: self._score(moves[term]), default=None)
                if best is None or self._score(moves[best]) >= self._score(chosen) - _SMALLEST_GAIN:
                    break
                action, label, chosen = "drop" if best in chosen else "add", best.label, moves[best]
        if here.error is not None:
            raise here.error
        return chosen, [dict.fromkeys(path[-1], np.nan) | step for step in path]

    def _may_beat(self, candidate: Terms, chosen: Terms) -> bool:
        """Rule out a candidate that would lose even with the likelihood of a model around it."""
        if candidate in self.tried or chosen not in self.tried:
            return True
        around = [each.value for terms, each in self.tried.items() if candidate < terms]
        ceilings = [scored.row["llf"] for scored in around if scored and scored.bounds_nested]
        if not ceilings:
            return True
        rows = self.recipe.inputs.rows
        price = 2.0 if self.criterion == "aic" else np.log(rows.repeats @ rows.sizes)
        least = -2 * min(ceilings) + price * self.scope.fewest_columns(candidate)
        return bool(least < self._score(chosen) + _MARGIN)

    def _fit(self, candidates: list[Terms]) -> int:
        new = [terms for terms in candidates if terms not in self.tried]
        tasks = [(self.recipe, terms) for terms in new]
        attempts = attempt_all(_criteria, tasks, n_jobs=self.n_jobs, progress=False)
        self.tried |= zip(new, attempts, strict=True)
        return len(new)

    def _score(self, terms: Terms) -> float:
        tried = self.tried[terms]
        return np.inf if tried.error is not None else tried.value.row[self.criterion]
