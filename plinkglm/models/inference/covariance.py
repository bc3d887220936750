"""``cov_type`` and ``cov_kwds``: read them, and give a fit the covariance that they ask for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from statsmodels.stats.sandwich_covariance import kernel_dict

from plinkglm.arguments import listing, read_count
from plinkglm.arrays import Array
from plinkglm.design.inputs import Inputs
from plinkglm.design.narrowing import drop_incomplete
from plinkglm.design.table import as_block
from plinkglm.estimation.sandwich import Dependence, Sandwich, sandwich_root
from plinkglm.exceptions import InputError
from plinkglm.models.inference.bootstrap import resample

if TYPE_CHECKING:
    from plinkglm.models.base import Model
    from plinkglm.models.results.estimate import Results

#: Each type's keywords, with their defaults. Names and defaults are statsmodels', but
#: "robust" is Stata's ``vce(robust)``.
COV_KEYWORDS: dict[str, dict[str, Any]] = {
    "nonrobust": {},
    "HC0": {"scaling_factor": None},
    "HC1": {"scaling_factor": None},
    "robust": {"scaling_factor": None},
    "cluster": {
        "groups": None,
        "use_correction": True,
        "df_correction": True,
        "scaling_factor": None,
    },
    "HAC": {
        "maxlags": None,
        "kernel": "bartlett",
        "weights_func": None,
        "use_correction": False,
        "scaling_factor": None,
    },
    "bootstrap": {
        "groups": None,
        "replications": 500,
        "rng": None,
        "n_jobs": None,
        "progress": None,
    },
}
_REQUIRED = {"cluster": ("groups", "'firm'"), "HAC": ("maxlags", "4")}


@dataclass(frozen=True, eq=False)
class Robust:
    """A covariance other than the inverse information, in working coordinates."""

    #: Its outer product is the covariance.
    root: Array
    sandwich: Sandwich
    #: What the model expects the sandwich to be, where it can tell. Tests use the larger.
    expected: Sandwich | None = None
    #: The bootstrap's estimates, as parameters and as coordinates.
    replicates: Array | None = None
    thetas: Array | None = None


@dataclass(frozen=True, eq=False)
class Request:
    """A checked ``cov_type`` and its keywords, for a model whose rows all have a cluster."""

    model: Model
    cov_type: str
    keywords: dict[str, Any]
    #: None for the inverse information.
    dependence: Dependence | None

    @classmethod
    def read(
        cls, model: Model, cov_type: str | None, cov_kwds: Mapping[str, Any] | None
    ) -> Request:
        """Check the arguments before any fitting, and drop the rows that have no cluster."""
        cov_type = _read_type(cov_type, model.inputs.rows.sampling_weights is not None)
        keywords = _read_keywords(cov_type, cov_kwds)
        if cov_type == "nonrobust":
            return cls(model, cov_type, keywords, None)
        clusters = _read_clusters(model.inputs, keywords.get("groups"))
        missing = np.logical_or.reduce([codes < 0 for codes in clusters])
        if missing.any():
            model = model._with(drop_incomplete(model.inputs, missing, "The cluster id"))
            clusters = [codes[~missing] for codes in clusters]
        return cls(model, cov_type, keywords, _dependence(model, cov_type, keywords, clusters))

    def apply(self, fit: Results) -> None:
        """Set the covariance of a new fit of `model`."""
        fit.cov_type, fit._dependence, fit._robust = self.cov_type, self.dependence, None
        fit.cov_kwds, fit.df_resid_inference = {}, fit.df_resid
        if (dependence := self.dependence) is None:
            return
        fit._check_robust()
        optimum, held = fit._maximum.optimum, fit._held
        scores = self.model.likelihood.score_obs(optimum.theta)
        sandwich = Sandwich.at(dependence, scores, optimum.hessian, held)
        expected = fit._expected_sandwich()
        # What is kept is plain data, and holds no value per row.
        about: dict[str, Any] = {
            k: v for k, v in self.keywords.items() if isinstance(v, Real | str)
        }
        if counts := [int(codes.max()) + 1 for codes in dependence.clusters]:
            ways = self.keywords["groups"]
            named = isinstance(ways, list | tuple) and all(isinstance(way, str) for way in ways)
            if named and len(ways) == len(counts):
                about["groups"] = list(ways)
            about["n_groups"] = counts[0] if len(counts) == 1 else counts
            if self.keywords.get("df_correction", True):
                fit.df_resid_inference = min(counts) - 1
        if self.cov_type == "bootstrap":
            run = {k: v for k, v in self.keywords.items() if k != "groups"}
            replicates = resample(self.model, fit._recipe[1], dependence, **run)
            about["n_failed"] = run["replications"] - len(replicates)
            thetas = self.model.regression.from_params(np.nan_to_num(replicates))
            fit._robust = Robust(sample_root(thetas), sandwich, expected, replicates, thetas)
        else:
            root, about["repaired"] = sandwich_root(optimum.hessian, sandwich.meat, held)
            fit._robust = Robust(root, sandwich, expected)
        fit.cov_kwds = about | {"description": self._describe(about, counts)}

    def _describe(self, about: dict[str, Any], counts: list[int]) -> str:
        units = "rows" if self.model.inputs.rows.groups is None else "groups"
        if counts:
            units = " and ".join(f"{count:,}" for count in counts) + " clusters"
            units += f" of {' and '.join(np.ravel(about['groups']))}" if "groups" in about else ""
        if self.cov_type == "bootstrap":
            return (
                f"Standard errors and percentile intervals are from {about['replications']:,} "
                f"bootstrap samples of {units}, of which {about['n_failed']:,} could not be fitted."
            )
        if self.cov_type == "HAC":
            units = f"rows in the data's order, correlated up to lag {about['maxlags']}"
        text = f"Standard errors are from a sandwich over {units}."
        if about["repaired"]:
            text += " It gave some direction a negative variance, which was set to zero."
        return text


def clusters_of(fit: Results) -> Any:
    """Return the ``groups`` under which a bootstrap keeps the dependence that a fit allows for."""
    if fit.cov_type == "HAC":
        raise InputError(
            "A bootstrap of single rows would lose the serial correlation that this fit allows "
            "for. Pass groups=, with one id for each long block of consecutive rows."
        )
    if fit._dependence is None or not fit._dependence.clusters:
        return None
    groups = fit.model.inputs.rows.groups
    ways = [codes if groups is None else codes[groups] for codes in fit._dependence.clusters]
    return fit.cov_kwds.get("groups", ways)


def sample_root(draws: Array) -> Array:
    """Return a matrix whose outer product is the sample covariance of ``draws``."""
    factor = np.asarray(np.linalg.qr(draws - draws.mean(axis=0), mode="r"))
    return factor.T / np.sqrt(len(draws) - 1)


def _read_type(cov_type: str | None, weighted: bool) -> str:
    if cov_type is None:
        return "HC0" if weighted else "nonrobust"
    known = {name.lower(): name for name in COV_KEYWORDS}.get(str(cov_type).lower())
    if known is None:
        raise InputError(
            f"cov_type={cov_type!r} is not implemented. Use one of {listing(COV_KEYWORDS)}."
        )
    if known == "nonrobust" and weighted:
        raise InputError(
            "cov_type='nonrobust' is not valid with sampling_weights. Leave cov_type out for "
            "sandwich errors or, if the weights count identical rows, pass them as freq_weights."
        )
    return known


def _read_keywords(cov_type: str, cov_kwds: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(cov_kwds, Mapping | None):
        raise InputError(f"cov_kwds must be a dict, as in {{'groups': 'firm'}}, not {cov_kwds!r}.")
    defaults = COV_KEYWORDS[cov_type]
    if unknown := [name for name in cov_kwds or () if name not in defaults]:
        takes = f"Its keywords are {listing(list(defaults), 9)}." if defaults else "It takes none."
        others = [other for other, names in COV_KEYWORDS.items() if unknown[0] in names]
        hint = f" Did you mean cov_type={others[0]!r}?" if others else ""
        raise InputError(f"cov_type={cov_type!r} has no keyword {unknown[0]!r}. {takes}{hint}")
    keywords = defaults | dict(cov_kwds or {})
    if cov_type in _REQUIRED and keywords[(needed := _REQUIRED[cov_type])[0]] is None:
        raise InputError(f"cov_type={cov_type!r} needs cov_kwds={{{needed[0]!r}: {needed[1]}}}.")
    for name, least in (("maxlags", 0), ("replications", 2)):
        if name in keywords:
            keywords[name] = read_count(keywords[name], name, least)
    for name in ("use_correction", "df_correction"):
        if keywords.get(name) not in (True, False, None):
            raise InputError(f"{name} must be True or False, but it is {keywords[name]!r}.")
    factor = keywords.get("scaling_factor")
    if factor is not None and not (isinstance(factor, Real) and 0 < float(factor) < np.inf):
        raise InputError(f"scaling_factor must be a positive number, but it is {factor!r}.")
    return keywords


def _read_clusters(inputs: Inputs, groups: Any) -> list[Array]:
    """Return a code per row for each way of clustering, with -1 where the id is missing."""
    if groups is None:
        return []
    if isinstance(groups, list | tuple) and 0 < len(groups) < min(len(inputs.rows), 5):
        ways = list(groups)
    elif len(getattr(groups, "shape", ())) == 2:
        block = as_block(groups, "groups")
        ways = [way for _, way in block.items()] if isinstance(block, pd.DataFrame) else [*block.T]
    else:
        ways = [groups]
    if len(ways) > 2:
        raise InputError(f"groups gives {len(ways)} ways of clustering, but the limit is two.")
    return [inputs.per_row_labels(way, "groups") for way in ways]


def _dependence(
    model: Model, cov_type: str, keywords: dict[str, Any], clusters: list[Array]
) -> Dependence:
    rows, size = model.inputs.rows, len(model.param_names)
    repeats = rows.repeats
    weights = np.ones(len(rows)) if rows.sampling_weights is None else rows.sampling_weights
    n_rows, units = repeats.sum(), "rows"
    if rows.groups is not None:
        if cov_type == "HAC":
            raise InputError("A mixed model's groups have no order in time. Use cov_type='HC0'.")
        clusters = [_of_groups(codes, rows.groups, model) for codes in clusters]
        repeats = weights = np.ones(rows.groups.max() + 1)
        units = "groups"
    clusters = [np.unique(codes, return_inverse=True)[1] for codes in clusters]
    if any(not codes.any() for codes in clusters):
        raise InputError("groups has one cluster, but clustering needs many. Check that column.")
    if cov_type == "bootstrap" and len(clusters) > 1:
        raise InputError(
            "The bootstrap resamples one way of clustering. Pass one as groups, or use "
            "cov_type='cluster'."
        )
    if (count := repeats.sum()) <= size:
        raise InputError(
            f"cov_type={cov_type!r} compares {units} with each other, but there are {count:g} for "
            f"{size} parameters. If the trials in a row of counts are independent, give events "
            "and non-events as separate rows with freq_weights."
        )
    factor, corrected = keywords.get("scaling_factor") or 1.0, bool(keywords.get("use_correction"))
    if cov_type == "cluster" and corrected:
        factor *= (n_rows - 1) / (n_rows - size)
    elif cov_type == "HC1" or corrected:
        factor *= count / (count - size)
    elif cov_type == "robust":
        factor *= count / (count - 1)
    dependence = Dependence(repeats, weights, tuple(clusters), corrected, factor=factor)
    if cov_type != "HAC":
        return dependence
    return replace(dependence, kernel=_read_kernel(keywords, repeats))


def _of_groups(codes: Array, groups: Array, model: Model) -> Array:
    """Return the cluster of each group of a mixed model."""
    by_group = np.zeros(groups.max() + 1, dtype=np.intp)
    by_group[groups] = codes
    if (split := groups[by_group[groups] != codes]).size:
        schema = model.inputs.schema
        raise InputError(
            f"Each group must lie within one cluster, but {schema.group_name} = "
            f"{schema.group_levels[split[0]]!r} lies in several. Cluster at a higher level."
        )
    return by_group


def _read_kernel(keywords: dict[str, Any], repeats: Array) -> Array:
    lags, kernel = keywords["maxlags"], keywords["weights_func"] or keywords["kernel"]
    if lags >= repeats.sum():
        raise InputError(
            f"maxlags is {lags}, but there are {repeats.sum():g} rows. Use fewer lags."
        )
    if (repeats != np.rint(repeats)).any():
        raise InputError(
            "cov_type='HAC' reads freq_weights as consecutive repeats, but they are not whole "
            "numbers. Pass other weights as sampling_weights."
        )
    if not callable(kernel) and kernel not in list(kernel_dict):
        raise InputError(
            f"kernel must be {listing(list(kernel_dict))} or a function, but it is {kernel!r}."
        )
    weights = np.asarray((kernel if callable(kernel) else kernel_dict[kernel])(lags), dtype=float)
    if weights.shape != (lags + 1,) or not np.isfinite(weights).all():
        raise InputError(f"The kernel must return a weight for each of the lags 0 to {lags}.")
    return weights
