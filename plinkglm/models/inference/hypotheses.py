"""Wald tests, with statsmodels' names, arguments and result classes."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import (
    ContrastResults,
    MultiCompResult,
    WaldTestResults,
    t_test_multi,
)
from statsmodels.tools.sm_exceptions import ValueWarning

from plinkglm.arguments import listing, one_or_several
from plinkglm.arrays import Array
from plinkglm.estimation.sandwich import covariance_root
from plinkglm.exceptions import InputError, warn
from plinkglm.models.inference.constraints import (
    pairwise_contrasts,
    read_constraints,
    term_positions,
)

if TYPE_CHECKING:
    from plinkglm.models.base import Model

#: Constraints this close to each other's span, in standard errors, say the same thing.
_REDUNDANT = 1e-12


class WaldTests:
    """Tests of linear constraints on any of a fit's parameters.

    A constraint is a string such as ``"x = 0, g[T.b] = 2 * g[T.c]"``, a list of those, a dict of
    values by name, a matrix ``R``, or a pair ``(R, q)``.
    """

    model: Model
    params: Any
    use_t: bool
    df_resid_inference: float

    @property
    @abstractmethod
    def _root(self) -> Array:
        """A matrix whose outer product is the covariance. Rows without an error are NaN."""

    @property
    def _terms(self) -> dict[str, list[int]]:
        """The positions of each term's parameters."""
        return term_positions(self.model.inputs.schema, self.model.param_names)

    def _spread(self, matrix: Array, cov_p: Any = None) -> Array:
        """Return the root of the covariance of ``matrix @ params``.

        Working with roots keeps the digits that a covariate far from zero would cost.
        """
        root = self._root if cov_p is None else covariance_root(np.asarray(cov_p, dtype=float))
        spoilt = matrix[:, np.isnan(root).any(axis=1)].any(axis=1, keepdims=True)
        return np.where(spoilt, np.nan, matrix @ np.nan_to_num(root))

    def t_test(self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None) -> Any:
        """Test linear constraints one by one.

        Examples
        --------
        >>> import plinkglm as plg
        >>> beetles = plg.datasets.load_beetles()
        >>> fit = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles).fit()
        >>> print(fit.t_test("log_alpha = 0").tvalue.round(1))
        [-3.2]
        """
        matrix, values = read_constraints(r_matrix, self.model.param_names)
        effect = matrix @ np.asarray(self.params)
        sd = np.linalg.norm(self._spread(matrix, cov_p), axis=1)
        statistic = (effect - values) / np.where(sd > 0, sd, np.nan)
        about = {"effect": effect, "sd": sd, "df_denom": self.df_resid_inference}
        if self.use_t if use_t is None else use_t:
            return ContrastResults(t=statistic, **about)
        return ContrastResults(statistic=statistic, distribution="norm", **about)

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> Any:
        """Test linear constraints jointly, by ``d' inv(R V R') d`` with ``d = R @ params - q``.

        The statistic is chi-squared or, with ``use_f``, is divided by its degrees of freedom.
        """
        matrix, values = read_constraints(r_matrix, self.model.param_names)
        distance = matrix @ np.asarray(self.params) - values
        if invcov is not None:
            statistic, df = float(distance @ np.atleast_2d(invcov) @ distance), len(matrix)
        else:
            statistic, df = self._wald(matrix, distance, cov_p)
            if np.isnan(statistic):
                raise InputError(self._untestable(matrix, r_matrix))
            if df < len(matrix):
                warn(f"Only {df} of the {len(matrix)} constraints are distinct.", ValueWarning)
        use_f = self.use_t if use_f is None else use_f
        return self._contrast(statistic if scalar else [[statistic]], df_constraints or df, use_f)

    def _wald(self, matrix: Array, distance: Array, cov_p: Any = None) -> tuple[float, int]:
        """Return the statistic, NaN if the covariance cannot support it, and its rank."""
        spread, df = self._spread(matrix, cov_p), int(np.linalg.matrix_rank(matrix))
        sd = np.linalg.norm(spread, axis=1)
        if not (sd > 0).all():
            return np.nan, df
        scores, _, rank, _ = np.linalg.lstsq(spread / sd[:, None], distance / sd, _REDUNDANT)
        return (float(scores @ scores) if rank >= df else np.nan), df

    def _untestable(self, matrix: Array, given: Any) -> str:
        used = np.isnan(self._root).any(axis=1) & matrix.any(axis=0)
        if names := [self.model.param_names[place] for place in np.flatnonzero(used)]:
            return (
                f"This fit has no standard error for {listing(names)}, so no Wald test. Use a "
                "likelihood ratio: test_alpha() or compare_lr_test()."
            )
        return (
            f"The covariance is singular along the {len(matrix)} constraints {given!r}, as it is "
            "with no more clusters or bootstrap samples than constraints. Test fewer at once."
        )

    def _contrast(self, statistic: Any, df: int, use_f: bool) -> Any:
        if use_f:
            statistic = np.divide(statistic, df)
            return ContrastResults(F=statistic, df_denom=self.df_resid_inference, df_num=df)
        return ContrastResults(statistic=statistic, df_denom=df, distribution="chi2")

    def f_test(self, r_matrix: Any, cov_p: Any = None, invcov: Any = None) -> Any:
        """Return `wald_test` in its F form."""
        return self.wald_test(r_matrix, cov_p, invcov, use_f=True)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Sequence[tuple[str, Any]] | None = None,
        combine_terms: Sequence[str] | None = None,
        scalar: bool = True,
    ) -> Any:
        """Test that each term is zero: those of every submodel, and each further parameter.

        Parameters
        ----------
        skip_single : bool
            Leave out the terms that have one column.
        extra_constraints : list of (name, constraints), optional
            More rows for the table.
        combine_terms : list of str, optional
            For each of these, a joint test of all the terms whose name holds it.
        scalar : bool
            For statsmodels' signature; the table always holds numbers.

        Returns
        -------
        WaldTestResults
            A term without a test, such as ``log_alpha`` at a bound, has NaN in its ``table``.
        """
        terms, identity = self._terms, np.eye(len(self.params))
        tests: list[tuple[str, Any]] = [
            (name, identity[places]) for name, places in terms.items() if len(places) > skip_single
        ]
        for part in one_or_several(combine_terms or ()):
            if not (places := [p for name in terms if part in name for p in terms[name]]):
                raise InputError(f"No term holds {part!r}. The terms are {listing(terms, 12)}.")
            tests.append((part, identity[places]))
        tests += extra_constraints or []
        rows = []
        for _, constraints in tests:
            matrix, values = read_constraints(constraints, self.model.param_names)
            statistic, df = self._wald(matrix, matrix @ np.asarray(self.params) - values)
            test = self._contrast(statistic, df, self.use_t)
            rows.append([float(test.statistic), float(test.pvalue), df, self.df_resid_inference])
        columns = ["statistic", "pvalue", "df_constraint", "df_denom"]
        table = pd.DataFrame(rows, [name for name, _ in tests], columns).iloc[:, : 3 + self.use_t]
        return WaldTestResults(None, "F" if self.use_t else "chi2", None, table=table)

    def t_test_pairwise(
        self,
        term_name: str,
        method: str | list[str] = "hs",
        alpha: float = 0.05,
        factor_labels: list[str] | None = None,
    ) -> Any:
        """Compare each two levels of a factor, with p-values that ``multipletests`` corrects."""
        schema, names = self.model.inputs.schema, self.model.param_names
        contrasts, labels, coding = pairwise_contrasts(schema, names, term_name, factor_labels)
        frame = t_test_multi(self, contrasts, method=method, alpha=alpha, contrast_names=labels)
        return MultiCompResult(
            result_frame=frame,
            contrasts=contrasts,
            term=term_name,
            contrast_labels=labels,
            term_encoding_matrix=coding,
        )
