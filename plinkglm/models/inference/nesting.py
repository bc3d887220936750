"""Decide whether one model is a special case of another, and find what it restricts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import linalg

from plinkglm.arrays import Array, Rows
from plinkglm.design.inputs import data_difference
from plinkglm.exceptions import InputError
from plinkglm.likelihoods.whitening import Whitening
from plinkglm.links import PowerLink

if TYPE_CHECKING:
    from plinkglm.models.base import Model

_INSTEAD = "Compare models that are not nested by their AIC."
#: A standardised column that comes this close to a span lies in it.
_IN_SPAN = 1e-6


def restrictions(larger: Model, smaller: Model) -> Array:
    """Return the directions of the larger model's coordinates that the smaller one holds fixed.

    Raises
    ------
    InputError
        If the models have different data, or the smaller is no special case of the larger.
    """
    _check_same_data(larger, smaller)
    sizes = len(larger.param_names), len(smaller.param_names)
    if sizes[0] <= sizes[1]:
        raise InputError(
            "The restricted fit must have fewer parameters, but it has {1} against {0}. Call "
            "compare_lr_test on the larger fit. {2}".format(*sizes, _INSTEAD)
        )
    _check_links(larger, smaller)
    _check_random_effects(larger, smaller)
    if larger.inputs.rows.exog_scale is None and _has_scale_terms(smaller):
        raise InputError(
            f"The fits are not nested: only the restricted has scale terms. {_INSTEAD}"
        )
    names = np.array(larger.param_names)
    absent = ~np.isin(names, smaller.param_names)
    for block in larger.regression.blocks:
        absent[block.span] &= block.whitening is None
    return np.vstack([dropped_columns(larger, smaller.inputs.rows), np.eye(len(names))[absent]])


def dropped_columns(larger: Model, nested: Rows) -> Array:
    """Return the directions of a model's coordinates that lie outside some narrower designs."""
    own, directions = larger.inputs.rows, []
    for block in larger.regression.blocks:
        if block.whitening is None:
            continue
        design, columns, what = own.exog, nested.exog, "coefficients"
        if block.role != "coef":
            constant, what = np.ones((len(own), int(block.role != "scale"))), f"{block.role} terms"
            design, columns = (
                constant if r.exog_scale is None else r.exog_scale for r in (own, nested)
            )
        basis = block.whitening.apply(design)
        if block.role == "scale":  # A constant there only rescales the coefficients.
            basis, columns = basis - basis.mean(axis=1)[:, None], columns - columns.mean(axis=0)
        if block.role == "coef":
            first, second = (0.0 if rows.offset is None else rows.offset for rows in (own, nested))
            if (shift := np.subtract(first, second)).any():
                _coordinates(basis, shift[None], "offset")
        inside = _coordinates(basis, _standardized(columns), what)
        directions.append(
            linalg.null_space(inside.T).T @ np.eye(larger.regression.size)[block.span]
        )
    return np.vstack(directions)


def _has_scale_terms(model: Model) -> bool:
    design = model.inputs.rows.exog_scale
    return design is not None and bool(np.ptp(design, axis=0).any())


def _standardized(design: Array) -> Array:
    """Return an orthonormal basis of a design's columns, ``(p, n)``."""
    if not design.shape[1]:
        return design.T
    return Whitening.fit(design, np.ones(len(design))).apply(design)


def _coordinates(basis: Array, columns: Array, what: str) -> Array:
    """Express ``(q, n)`` columns in a ``(p, n)`` basis, or refuse them."""
    inside = np.linalg.lstsq(basis @ basis.T, basis @ columns.T, rcond=None)[0]
    left = np.linalg.norm(columns - inside.T @ basis, axis=1)
    if (left > _IN_SPAN * np.linalg.norm(columns, axis=1)).any():
        raise InputError(
            f"The fits are not nested: the larger cannot reproduce the restricted fit's {what}. "
            f"Its formula must hold every term of the other, for the same rows. {_INSTEAD}"
        )
    return inside


def _check_same_data(larger: Model, smaller: Model) -> None:
    if difference := data_difference(larger.inputs, smaller.inputs):
        raise InputError(
            f"The fits have different data: {difference}. Fit both models to the same rows, in "
            "the same order, dropping first any that miss a variable of the larger."
        )
    weights = (model.inputs.rows.var_weights for model in (larger, smaller))
    first, second = (1.0 if each is None else each for each in weights)
    if not np.allclose(first, second, rtol=1e-12, atol=0):
        raise InputError(f"The fits are not nested: their var_weights differ. {_INSTEAD}")


def _check_links(larger: Model, smaller: Model) -> None:
    own, other = larger._options, smaller._options
    if isinstance(own.get("link"), PowerLink) and isinstance(other.get("link"), PowerLink):
        if not _contains(own["link"], other["link"]):
            raise InputError(
                f"The fits are not nested: the link {other['link']!r} is no special case of "
                f"{own['link']!r}. {_INSTEAD}"
            )
        return
    # Every link describes a constant dispersion equally well.
    compared = ["Family", "Mean link", *["Dispersion link"] * _has_scale_terms(smaller)]
    facts: list[dict[str, Any]] = [dict(model._facts()) for model in (larger, smaller)]
    for name in compared:
        if (first := facts[0].get(name)) != (second := facts[1].get(name)):
            raise InputError(
                f"The fits are not nested: the {name.lower()} is {first} in one and {second} in "
                f"the other. {_INSTEAD}"
            )


def _contains(larger: PowerLink, smaller: PowerLink) -> bool:
    """Say whether a link is a special case of another, up to location and scale."""
    if smaller.alpha is None and larger.alpha is not None:
        return False
    smaller = smaller.with_alpha(smaller.alpha or 2.0)
    larger = larger.with_alpha(larger.alpha or smaller.alpha)
    first, second = (np.diff(link(np.linspace(0.1, 0.9, 5))) for link in (larger, smaller))
    return bool(np.allclose(first / first[0], second / second[0], rtol=1e-9))


def _check_random_effects(larger: Model, smaller: Model) -> None:
    own, other = larger.inputs.rows, smaller.inputs.rows
    if other.groups is None:
        return
    same_groups = own.groups is not None and np.array_equal(own.groups, other.groups)
    names = smaller.param_names[smaller.regression.blocks[-1].span]
    if not same_groups or not set(names) <= set(larger.param_names):
        raise InputError(
            "The fits are not nested: the restricted one has random effects or groups that the "
            f"larger lacks. {_INSTEAD}"
        )


def added_variances(larger: Model, smaller: Model) -> int:
    """Count the random effects that only the larger model has."""
    designs = [model.inputs.rows.exog_re for model in (larger, smaller)]
    first, second = (0 if design is None else design.shape[1] for design in designs)
    return first - second
