"""A scikit-learn classifier with a power link."""

from __future__ import annotations

from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from plinkglm.arguments import check_choice
from plinkglm.arrays import Array, Rows
from plinkglm.bayes.priors import Priors
from plinkglm.exceptions import (
    BoundaryWarning,
    InputError,
    collected_warnings,
    needs_extra,
    warn,
)
from plinkglm.links import get_link
from plinkglm.metrics.scores import Metric, best_threshold
from plinkglm.models.binary.glm import PowerLinkGLM

with needs_extra("sklearn", "PowerLinkClassifier needs scikit-learn"):
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        _check_sample_weight,
        check_is_fitted,
        validate_data,
    )

__all__ = ["PowerLinkClassifier"]

_METHODS = ("regularized", "ml", "bayes")
#: The names that a fit gives to its other parameters.
_TAKEN = ("Intercept", "alpha", "log_alpha")


class PowerLinkClassifier(ClassifierMixin, BaseEstimator):
    """A binary classifier with ``P(classes_[1]) = F(intercept + X @ coef; alpha)``.

    The link's shape ``alpha`` is learnt with the coefficients, so imbalanced classes need no
    resampling or class weights, which would distort the probabilities. Features need no scaling.

    Parameters
    ----------
    link : str or link
        As in `PowerLinkGLM`.
    alpha : float, optional
        Fixes the shape of a power link. It is not a strength of regularisation.
    method : {"regularized", "ml", "bayes"}
        The posterior mode, which is finite even if the classes are separated; maximum likelihood;
        or the posterior mean of each probability, by MCMC.
    priors : Priors or "huayanay2023", optional
        For "regularized" and "bayes". The default is weakly informative.
    fit_intercept : bool
    threshold : float, str or callable
        The probability above which `predict` gives ``classes_[1]``. Or a metric, as in
        `plinkglm.metrics.best_threshold`, by which to choose it on the training rows.
    random_state : int or RandomState, optional
        Seeds the sampler of ``method="bayes"``.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
    coef_ : ndarray of shape (1, n_features)
    intercept_ : ndarray of shape (1,)
        On the link's own scale, which changes with alpha. For "bayes", posterior means.
    alpha_ : float
        The shape; for "bayes", its posterior median.
    threshold_ : float
    result_ : BinaryResults or Posterior
        The fit itself, with ``summary()`` and ``get_margeff()``.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Defined if ``X`` had names for its columns.

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4], [5], [6]], ["no", "no", "no", "no", "yes", "yes"]
    >>> PowerLinkClassifier().fit(X, y).predict([[1], [7]]).tolist()
    ['no', 'yes']
    """

    def __init__(
        self,
        link: Any = "power_logit",
        *,
        alpha: float | None = None,
        method: str = "regularized",
        priors: Priors | str | None = None,
        fit_intercept: bool = True,
        threshold: float | Metric = 0.5,
        random_state: Any = None,
    ) -> None:
        self.link = link
        self.alpha = alpha
        self.method = method
        self.priors = priors
        self.fit_intercept = fit_intercept
        self.threshold = threshold
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. A weight of ``k`` counts a row ``k`` times, also against the prior."""
        self._check_parameters()
        link = get_link(self.link, self.alpha)
        X, y = validate_data(self, X, y, dtype=float)
        check_classification_targets(y)
        classes = np.unique(y)
        if len(classes) > 2:
            raise InputError(
                f"Only binary classification is supported. y has {len(classes)} classes: merge "
                "some, or wrap this classifier in OneVsRestClassifier."
            )
        events = y != classes[0]
        weights = None if sample_weight is None else _check_sample_weight(sample_weight, X)
        if weights is not None and (weights.min() < 0 or not weights.any()):
            raise InputError(
                "sample_weight must not be negative or all zero, but it runs from "
                f"{weights.min():g} to {weights.max():g}."
            )
        if np.count_nonzero(np.bincount(events, weights)) < 2:
            raise InputError(
                f"y has one class{'' if weights is None else ' with any weight'}, but a "
                "classifier needs two. In cross-validation, use stratified folds."
            )
        design = pd.DataFrame(self._design(X), columns=self._names(), copy=False)
        self.result_ = self._estimate(
            PowerLinkGLM(events.astype(float), design, link, freq_weights=weights)
        )
        self.classes_ = classes
        params, first = np.asarray(self.result_.params), int(self.fit_intercept)
        self.coef_ = params[None, first : design.shape[1]]
        self.intercept_ = params[:1] if first else np.zeros(1)
        sampled = self.method == "bayes"
        self.alpha_ = float(
            link.alpha or (self.result_.draws["alpha"].median() if sampled else self.result_.alpha)
        )
        self.threshold_ = self._choose_threshold(X, events, weights)
        return self

    def _check_parameters(self) -> None:
        check_choice(self.method, "method", _METHODS)
        if self.method == "ml" and self.priors is not None:
            raise InputError("method='ml' takes no priors. Use method='regularized' or 'bayes'.")
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        threshold = self.threshold
        tuned = isinstance(threshold, str) or callable(threshold)
        if not (tuned or (isinstance(threshold, Real) and 0 < float(threshold) < 1)):
            raise InputError(
                f"threshold must lie between 0 and 1, or be a metric such as 'KAPPA', but it is "
                f"{threshold!r}."
            )

    def _design(self, X: Array) -> Array:
        # The fit keeps its design, which must not be the caller's array.
        return np.hstack([np.ones((len(X), int(self.fit_intercept))), X])

    def _names(self) -> list[str]:
        given = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        names = [f"Q({name!r})" if name in _TAKEN else name for name in given]
        return ["Intercept"] * int(self.fit_intercept) + names

    def _estimate(self, model: PowerLinkGLM) -> Any:
        if self.method == "bayes":
            seeded = self.random_state is not None
            seed = check_random_state(self.random_state).randint(2**31) if seeded else None
            return model.fit_bayes(self.priors, rng=seed, progress=False)
        with collected_warnings() as doubts:
            result = model.fit() if self.method == "ml" else model.fit_regularized(self.priors)
        for doubt in doubts:
            # Predictions are as good at a bound of alpha as anywhere. The summary still notes it.
            if not isinstance(doubt, BoundaryWarning):
                warn(str(doubt), type(doubt))
        return result

    def _choose_threshold(self, X: Array, events: Array, weights: Array | None) -> float:
        if not (isinstance(self.threshold, str) or callable(self.threshold)):
            return float(self.threshold)
        p = np.exp(self._log_proba(X)[:, 1])
        best = min(best_threshold(events, p, self.threshold, weights=weights), 1.0)
        # Halfway to the next training row, rounding cannot move a row across the threshold.
        below = p.max(where=(p < best) & (True if weights is None else weights > 0), initial=0.0)
        return float(np.clip((best + below) / 2, np.finfo(float).tiny, np.nextafter(1, 0)))

    def _log_proba(self, X: Array) -> Array:
        fit, out = self.result_, np.empty((len(X), 2))
        for block in fit._row_blocks(Rows(X)):
            outcomes = fit.model.regression.outcomes(fit._thetas, Rows(self._design(X[block])))
            for column, logs in enumerate([outcomes.log_nonevent, outcomes.log_event]):
                several = len(logs) > 1
                out[block, column] = (
                    special.logsumexp(logs, 0, 1 / len(logs)) if several else logs[0]
                )
        return out

    def predict_log_proba(self, X: Any) -> Array:
        """Return the log probability of each class, ``(n, 2)``, accurate far into both tails."""
        check_is_fitted(self)
        return self._log_proba(validate_data(self, X, dtype=float, reset=False))

    def predict_proba(self, X: Any) -> Array:
        """Return the probability of each class, ``(n, 2)``."""
        return np.exp(self.predict_log_proba(X))

    def decision_function(self, X: Any) -> Array:
        """Return the log odds of ``classes_[1]``, less those of the threshold.

        It is positive exactly where `predict` gives that class, which the linear predictor of a
        skewed link is not.
        """
        other, event = self.predict_log_proba(X).T
        # Scorers refuse the infinite log odds that a double-exponential tail reaches.
        return np.nan_to_num(event - other, nan=np.nan) - special.logit(self.threshold_)

    def predict(self, X: Any) -> Array:
        """Return ``classes_[1]`` where its probability exceeds ``threshold_``."""
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(np.intp)]
