"""A model with the way to fit it, which is what a worker is sent."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from plinkglm.arguments import read_choice
from plinkglm.design import Inputs
from plinkglm.design.formula import parse
from plinkglm.design.table import Table
from plinkglm.exceptions import InputError, collected_warnings
from plinkglm.models.base import Model
from plinkglm.models.binary.glm import PowerLinkGLM
from plinkglm.models.double.model import DoubleGLM
from plinkglm.models.inference.covariance import COV_KEYWORDS, Request
from plinkglm.models.mixed.model import PowerLinkGLMM
from plinkglm.models.results.fitted import Fitted
from plinkglm.parallel import Seed, run_tasks

_METHODS = {"ml": "fit", "mode": "fit_regularized", "bayes": "fit_bayes"}
_NOT_INHERITED = {"start_params", "progress"}


@dataclass(frozen=True, eq=False)
class Recipe:
    """A model, apart from its prepared likelihood, and a call that fits it."""

    kind: type[Model]
    inputs: Inputs
    model_options: dict[str, Any]
    #: The name of the model's method, and its arguments.
    method: str
    options: dict[str, Any]

    @classmethod
    def of(
        cls,
        source: Any,
        data: Any = None,
        method: str | None = None,
        options: Mapping[str, Any] | None = None,
        namespace: Mapping[str, Any] | None = None,
    ) -> Recipe:
        """Read a formula with its data, a model, or a fit, whose own call is then repeated.

        ``options`` may mix arguments of ``from_formula`` with those of the fitting method.
        """
        name = _METHODS["ml" if method is None else read_choice(method, "method", _METHODS)]
        options = dict(options or {})
        accepted: list[str] = []
        if isinstance(source, str):
            build = _kind_of(source, options).from_formula
            accepted = list(inspect.signature(build).parameters)[2:]
            given = {key: options.pop(key) for key in accepted if key in options}
            source = build(source, data, **given, eval_env=namespace or {})
        elif data is not None:
            raise InputError(
                f"data goes with a formula, but the first argument is a {type(source).__name__}. "
                "After a model or a fit, pass the other arguments by name."
            )
        elif isinstance(source, Fitted):
            own, repeated = source._recipe  # type: ignore[attr-defined]
            if method is None or own == name:
                inherited = repeated | ({} if "cov_type" in options else _covariance_of(source))
                name = own
                options = {k: v for k, v in inherited.items() if k not in _NOT_INHERITED} | options
            source = source.model
        if not isinstance(source, Model):
            raise InputError(
                f"Pass a formula, or a model or fit from plinkglm, not {type(source).__name__}."
            )
        signature = inspect.signature(getattr(source, name))
        known = [key for key, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD]
        known += ["use_t"] * (name == "fit")
        if unknown := [key for key in options if key not in known]:
            raise InputError(
                f"{unknown[0]!r} is no option of {type(source).__name__} or of its {name}(). "
                f"The options are {', '.join([*accepted, *known])}."
            )
        if "cov_type" in options:
            # Rows without a cluster leave every fit, so they must leave the folds too.
            source = Request.read(source, options["cov_type"], options.get("cov_kwds")).model
        return cls(type(source), source.inputs, source._options, name, options)

    @property
    def is_bayesian(self) -> bool:
        return self.method == "fit_bayes"

    def with_options(self, **model_options: Any) -> Recipe:
        """Return the recipe of the same model with, say, another link."""
        return replace(self, model_options=self.model_options | model_options)

    def bare(self) -> Recipe:
        """Leave out what no estimate depends on: the user's frame, and the choice of covariance."""
        size = len(self.inputs.rows)
        inputs = replace(self.inputs, source=Table.of_length(size), kept=np.arange(size))
        options = {key: value for key, value in self.options.items() if not key.startswith("cov_")}
        return replace(self, inputs=inputs, options=options)

    def model(self) -> Any:
        return self.kind._from_inputs(self.inputs, **self.model_options)

    def fit(self, rng: Seed = None) -> Any:
        options = self.options | ({"rng": rng} if self.is_bayesian else {})
        return getattr(self.model(), self.method)(**options)


def _covariance_of(fit: Any) -> dict[str, Any]:
    """Return the arguments of ``fit()`` that give another fit to these rows the same covariance."""
    if getattr(fit, "cov_type", "nonrobust") == "nonrobust":
        return {}
    keywords = {k: v for k, v in fit.cov_kwds.items() if k in COV_KEYWORDS[fit.cov_type]}
    if clusters := list(fit._dependence.clusters):
        keywords.setdefault("groups", clusters)
    return {"cov_type": fit.cov_type, "cov_kwds": keywords, "use_t": fit.use_t}


def _kind_of(formula: str, options: Mapping[str, Any]) -> Any:
    if parse(formula).random or "groups" in options:
        return PowerLinkGLMM
    continuous = {"family", "dispersion_formula", "dispersion_link"} & options.keys()
    return DoubleGLM if continuous else PowerLinkGLM


class Attempt(NamedTuple):
    """What a function returned, or the error that it raised, and the warnings that it gave."""

    value: Any
    error: Exception | None
    warnings: list[Warning]

    @property
    def reason(self) -> str:
        """The error as text, or nothing."""
        return "" if self.error is None else f"{type(self.error).__name__}: {self.error}"


def attempt(function: Any, /, *args: Any, **kwargs: Any) -> Attempt:
    """Call one of many functions, whose failure must not end the others."""
    with collected_warnings() as warnings:
        try:
            return Attempt(function(*args, **kwargs), None, warnings)
        except Exception as error:
            return Attempt(None, error, warnings)


def attempt_all(function: Any, tasks: Iterable[tuple[Any, ...]], **running: Any) -> list[Attempt]:
    """Attempt a function on each tuple of arguments. The keywords are those of `run_tasks`."""
    return run_tasks(partial(_attempt_task, function), tasks, **running)


def _attempt_task(function: Any, task: tuple[Any, ...]) -> Attempt:
    return attempt(function, *task)
