"""The result of maximising a likelihood."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModelResults

from plinkglm.arguments import read_choice
from plinkglm.arrays import Array
from plinkglm.diagnostics.influence import Influence, influence
from plinkglm.estimation.maximum import Maximum
from plinkglm.estimation.sandwich import Sandwich
from plinkglm.exceptions import ConvergenceWarning, InputError, warn
from plinkglm.models.inference.covariance import Request, clusters_of
from plinkglm.models.inference.uncertainty import Uncertainty
from plinkglm.models.results.summary import Fact, Section, Summary, interval_headings
from plinkglm.models.results.summary2 import Summary2
from plinkglm.parallel import Seed

if TYPE_CHECKING:
    from plinkglm.models.base import Model
    from plinkglm.models.results.posterior import Posterior

#: A bootstrap that loses more than this share of its samples warns of it.
_FEW_FAILURES = 0.05


class Results(Uncertainty, LikelihoodModelResults):
    """A fitted model, with statsmodels' vocabulary.

    Attributes
    ----------
    params, bse, tvalues, pvalues : Series or ndarray
        Labelled unless the model came from bare arrays. Standard errors come from the observed
        information of all parameters together, unless ``cov_type`` says otherwise.
    cov_type : str
    cov_kwds : dict
        The covariance's settings, with ``description``, and ``n_groups`` or ``n_failed``.
    converged : bool
        Whether the optimiser reached a maximum.
    method : str
        What was maximised.
    """

    def __init__(
        self,
        model: Model,
        maximum: Maximum,
        *,
        method: str = "Maximum likelihood",
        llf: float | None = None,
        priors: tuple[Fact, ...] = (),
    ) -> None:
        self._maximum, self.method, self._priors = maximum, method, priors
        self._llf = maximum.optimum.value if llf is None else llf
        self.model = model
        LikelihoodModelResults.__init__(
            self, model, self._label(model.regression.to_params(self._thetas)[0])
        )
        self.df_model, self.df_resid = model.df_model, model.df_resid
        self.df_resid_inference = model.df_resid
        self.cov_type = "nonrobust"
        self.cov_kwds: dict[str, Any] = {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.model!r}: llf={self.llf:.6g}>"

    @property
    def _thetas(self) -> Array:
        return self._maximum.optimum.theta[None]

    @property
    def converged(self) -> bool:
        return self._maximum.optimum.converged

    @property
    def mle_retvals(self) -> dict[str, Any]:
        """The optimiser's record of its last climb."""
        return {"converged": self.converged, "iterations": self._maximum.optimum.iterations}

    @property
    def llf(self) -> float:
        """The log likelihood, with every constant and any sampling weights at a mean of 1."""
        return float(self._llf)

    @property
    def llf_spike(self) -> float:
        """The part of `llf` that a Cauchy link owes to a narrow spike; comparisons discount it."""
        profile = self._maximum.profile
        return 0.0 if profile is None else profile.spike

    @property
    def _complexity(self) -> float:
        """The number of parameters or, under sampling weights, the sum of their design effects."""
        if self._robust is None or "sampling_weights" not in self.model.inputs.schema.arguments:
            return len(self.params)
        return float(self._robust.sandwich.design_effects(np.eye(len(self.params))).sum())

    @property
    def aic(self) -> float:
        """``-2 llf + 2 k``, where ``k`` counts an estimated alpha even at a bound.

        With sampling weights, ``k`` is the sum of the design effects (Lumley and Scott 2015).
        """
        return -2 * self.llf + 2 * self._complexity

    @property
    def bic(self) -> float:
        """``-2 llf + k log N``, where ``N`` counts trials and frequency weights."""
        return float(-2 * self.llf + np.log(self.model.n_units) * self._complexity)

    def info_criteria(self, crit: str, dk_params: float = 0) -> float:
        """Return ``"aic"``, ``"bic"`` or ``"hqic"``, counting ``dk_params`` more parameters."""
        log_n = np.log(self.model.n_units)
        prices = {"aic": 2.0, "bic": log_n, "hqic": 2 * np.log(log_n)}
        price = prices[read_choice(crit, "crit", prices)]
        return float(-2 * self.llf + price * (self._complexity + dk_params))

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: float | None = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        """Return the covariance of the parameters, or of the combinations ``r_matrix @ params``."""
        cov = self._cov * (scale or 1.0) if cov_p is None else np.asarray(cov_p)
        if r_matrix is None:
            if column is None:
                return self._label(cov, self.model.param_names)
            names = self.model.param_names
            places = [names.index(c) if isinstance(c, str) else c for c in np.ravel(column)]
            return super().cov_params(column=np.reshape(places, np.shape(column)), cov_p=cov)
        # A parameter without a standard error spoils only the combinations that use it.
        unknown = np.isnan(np.diag(cov))
        left, right = np.asarray(r_matrix), np.asarray(r_matrix if other is None else other)
        spoilt = np.logical_or.outer(*(side[..., unknown].any(axis=-1) for side in (left, right)))
        return np.where(spoilt, np.nan, left @ np.nan_to_num(cov) @ right.T)

    @property
    def normalized_cov_params(self) -> Any:
        return self.cov_params()

    @normalized_cov_params.setter
    def normalized_cov_params(self, _: None) -> None:
        """statsmodels' constructor assigns it; here it follows from the fit."""

    def _check_robust(self) -> None:
        """Refuse a sandwich or a bootstrap where it would be wrong for this kind of estimate."""

    def _expected_sandwich(self) -> Sandwich | None:
        """Return the expectation of the sandwich, if the model and the sample's design fix it."""
        return None

    def get_robustcov_results(
        self, cov_type: str = "HC1", use_t: bool | None = None, **cov_kwds: Any
    ) -> Any:
        """Return the same fit with another covariance. Its tests and intervals all follow it.

        Parameters
        ----------
        cov_type : str
            ``"HC0"`` is the sandwich over rows or, in a mixed model, over groups. ``"HC1"``
            scales it by ``n / (n - k)``, and ``"robust"`` by ``n / (n - 1)``, as Stata does. The
            others are ``"cluster"``, ``"HAC"``, ``"bootstrap"`` (see `bootstrap`) and
            ``"nonrobust"``.
        use_t : bool, optional
            Refer tests and intervals to Student's t and F.
        groups : str or array_like, or a list of two
            For ``"cluster"``. A row whose id is missing is dropped, and the model is refitted.
        maxlags : int
            For ``"HAC"``, with ``kernel``: ``"bartlett"``, ``"uniform"`` or a function.
        use_correction, df_correction, scaling_factor
            As in statsmodels. Clusters get ``G / (G - 1) * (n - 1) / (n - k)`` by default.

        Examples
        --------
        >>> import plinkglm as plg
        >>> toenail = plg.datasets.load_toenail()
        >>> fit = plg.PowerLinkGLM.from_formula("severe ~ time", toenail, link="logit").fit()
        >>> fit.get_robustcov_results("cluster", groups="patient").cov_kwds["n_groups"]
        294
        """
        if self._priors:
            raise InputError(
                "The errors of fit_regularized() are those of its posterior, and have no robust "
                "form. Use fit(cov_type=...)."
            )
        request = Request.read(self.model, cov_type, cov_kwds)
        if request.model is self.model:
            fit = object.__new__(type(self))
            for name, value in vars(self).items():
                if not isinstance(getattr(type(self), name, None), cached_property):
                    fit.__dict__[name] = value
        else:
            fit = request.model._estimate(**self._recipe[1])
        fit._recipe, fit.use_t = self._recipe, self.use_t if use_t is None else use_t
        request.apply(fit)
        for doubt in [doubt for doubt in fit._doubts() if doubt not in self._doubts()]:
            warn(*doubt)
        return fit

    def bootstrap(
        self,
        replications: int = 500,
        *,
        groups: Any = None,
        rng: Seed = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> Any:
        """Return the same fit with standard errors and percentile intervals from a bootstrap.

        Each sample is fitted afresh, alpha included. Those that cannot be are left out, and
        counted in ``cov_kwds["n_failed"]``. The estimates are in `bootstrap_params`.

        Parameters
        ----------
        replications : int
        groups : str or array_like, optional
            Clusters to draw. By default they are the fit's own clusters, if it has any. Otherwise
            rows are drawn or, in a mixed model, its groups.
        rng : int or Generator, optional
            With a seed, the result is the same for any ``n_jobs``.
        n_jobs : int, optional
        progress : bool, optional

        Examples
        --------
        >>> import plinkglm as plg
        >>> toenail = plg.datasets.load_toenail()
        >>> fit = plg.PowerLinkGLM.from_formula("severe ~ time", toenail, link="logit").fit()
        >>> fit.bootstrap(20, groups="patient", rng=1).bootstrap_params.shape
        (20, 2)
        """
        groups = clusters_of(self) if groups is None else groups
        options = {"groups": groups, "rng": rng, "n_jobs": n_jobs, "progress": progress}
        return self.get_robustcov_results("bootstrap", None, replications=replications, **options)

    @property
    def bootstrap_params(self) -> pd.DataFrame | None:
        """The estimates of each bootstrap sample, if the covariance is from a bootstrap."""
        if self._replicates is None:
            return None
        return pd.DataFrame(self._replicates, columns=self.model.param_names, copy=True)

    def get_influence(self) -> Influence:
        """Return each row's leverage, studentised residual, Cook's distance and DFBETAS.

        They allow for an estimated alpha, unless it is at a bound.
        """
        inputs = self.model.inputs
        errors = dict(zip(self.model.param_names, self._errors, strict=True))
        return influence(self._draws, inputs.rows, self._held, errors, inputs.index)

    def refine(self, *args: Any, **kwargs: Any) -> Posterior:
        """Sample the posterior of the same model. This is ``model.fit_bayes(...)``."""
        if self._robust is not None:
            raise InputError(
                f"A posterior assumes the model's own independence, and would ignore cov_type="
                f"{self.cov_type!r}. For clusters, sample a PowerLinkGLMM; to do without the "
                "robust covariance, call model.fit_bayes()."
            )
        return self.model.fit_bayes(*args, **kwargs)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Return each parameter's estimate, standard error, z, p-value and interval."""
        columns = [self.params, self._errors, self._statistics, self.pvalues, self._limits(alpha)]
        z = "t" if self.use_t else "z"
        names = ["coef", "std err", z, f"P>|{z}|", *interval_headings(alpha)]
        table = np.column_stack([np.asarray(column) for column in columns])
        return pd.DataFrame(table, self.model._param_index.copy(), names)

    def summary(
        self,
        alpha: float = 0.05,
        *,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
    ) -> Summary:
        """Summarise the fit, with intervals of level ``1 - alpha``.

        ``yname``, ``xname`` and ``title`` replace the names of the response, of the parameters (or
        just of the coefficients) and of the table.
        """
        title, facts, names = self._captions(yname, xname, title)
        return Summary(title, facts, self._sections(alpha), self._notes(), names)

    def summary2(
        self,
        alpha: float = 0.05,
        *,
        yname: str | None = None,
        xname: Sequence[str] | None = None,
        title: str | None = None,
        float_format: str = "%.4f",
    ) -> Summary2:
        """Return `summary` in statsmodels' second form, whose ``tables`` are DataFrames."""
        title, facts, names = self._captions(yname, xname, title)
        table = self.summary_frame(alpha).rename(names)
        table = table.rename(columns={"coef": "Coef.", "std err": "Std.Err."})
        return Summary2(title, facts, table, self._notes(), float_format)

    def _captions(
        self, yname: str | None, xname: Sequence[str] | None, title: str | None
    ) -> tuple[str, list[Fact], Mapping[str, str]]:
        names, facts = self.model.param_names, self._facts()
        if xname is not None and len(xname) not in (len(names), len(names) - self.model.k_extra):
            raise InputError(f"xname has {len(xname)} names, for {len(names)} parameters.")
        facts[0] = facts[0][0], yname or facts[0][1]
        renamed = {} if xname is None else dict(zip(names, xname, strict=False))
        return title or f"{type(self.model).__name__} Results", facts, renamed

    def _notes(self) -> list[str]:
        notes = self.model._notes()
        notes += [f"Prior of {what}: {prior}." for what, prior in self._priors]
        if self._robust is not None:
            scaled = "Likelihood-ratio tests and intervals have the Rao-Scott correction."
            notes.append(f"{self.cov_kwds['description']} {scaled}")
        return notes + [message for message, _ in self._doubts()]

    def _facts(self) -> list[Fact]:
        """Return the entries at the head of the summary."""
        return [
            *self.model._facts(),
            ("Method", self.method),
            ("Covariance Type", self.cov_type),
            ("Converged", str(self.converged)),
            ("Log-Likelihood", f"{self.llf:.3f}"),
            ("AIC", f"{self.aic:.3f}"),
            ("BIC", f"{self.bic:.3f}"),
        ]

    def _sections(self, alpha: float) -> list[Section]:
        """Return the tables of the summary."""
        return self.model._parameter_sections(self.summary_frame(alpha))

    def _doubts(self) -> list[tuple[str, type[Warning]]]:
        """Return what a user must know of this fit, for its warnings and its summary."""
        failed, tried = (self.cov_kwds.get(name, 0) for name in ("n_failed", "replications"))
        if not self.converged:
            message = (
                f"The optimiser stopped after {self.mle_retvals['iterations']} steps without "
                "reaching a maximum, so these estimates are not reliable. Simplify the model, or "
                "use fit_regularized() or fit_bayes()."
            )
        elif np.isnan(self._cov_theta).any():
            message = (
                "The likelihood is flat in some direction at its maximum, so there are no "
                "standard errors. Simplify the model, or use fit_regularized() or fit_bayes()."
            )
        elif failed > _FEW_FAILURES * tried:
            message = (
                f"{failed} of {tried} bootstrap samples could not be fitted. Those are the extreme "
                "ones, so the errors may be too small. Merge rare levels or, under separation, "
                "use fit(penalty='firth')."
            )
        else:
            return []
        return [(message, ConvergenceWarning)]
