"""Marginal effects as functions of the working coordinates, with their exact derivatives.

With ``M`` the `Surface` and ``u`` its indices, a slope is ``sum_j M_j * du_j / dx`` and a discrete
change is ``M(u + du) - M(u)``. Both ``du / dx`` and ``du`` are linear in the loadings, and involve
only the few design columns that the variable enters. Rows are visited a block at a time, and draws
a few at a time within each block, so that no matrix grows with both.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from plinkglm.arrays import BLOCK, Array, blocks
from plinkglm.design import DesignSpec
from plinkglm.estimation.quantities import differenced
from plinkglm.likelihoods.protocol import Expansion
from plinkglm.likelihoods.surfaces import Height, Route, Surface
from plinkglm.models.margins.covariates import Covariates, as_rows, paired
from plinkglm.models.margins.variables import Effect


class _Tangents(NamedTuple):
    """The derivatives of one design's columns in all the variables, an entry for each pair."""

    #: Each entry's map to the features.
    route: Route
    #: The distinct derivatives, ``(t, n)``. The first is all ones, which most entries share.
    vectors: Array
    #: Each entry's row of `vectors`, and its place among the effects.
    vector: Array
    effect: Array


class _Shift(NamedTuple):
    """A change in some columns of one design, ``(n, c)``, and their map to the features."""

    route: Route
    change: Array


class _Changes(NamedTuple):
    """The shifts from the rows to a reference, and from there to each of some other values."""

    reference: list[_Shift]
    others: list[list[_Shift]]
    #: The place of the first among the effects, and the size of the step.
    effect: int
    size: float


class RowEffects:
    """The effects at one block of rows."""

    def __init__(
        self, surface: Surface, rows: Covariates, effects: Sequence[Effect], relative: bool
    ) -> None:
        self.surface, self.weights = surface, np.ones(1) if rows.pooled else rows.weights
        designs = {name: rows.finite_design(name) for name in rows.specs}
        self.features = surface.features(as_rows(designs))
        starts = np.cumsum([0, *(len(effect.names) for effect in effects)]).tolist()
        self.size, placed = starts[-1], list(zip(starts, effects, strict=False))
        slopes = [(place, effect) for place, effect in placed if effect.kind == "slope"]
        found = (self._tangents(rows, name, slopes, relative) for name in rows.specs)
        self.tangents = [tangents for tangents in found if len(tangents.effect)]
        self.changes = [
            self._changes(rows, designs, place, effect)
            for place, effect in placed
            if effect.kind != "slope"
        ]

    def _route(self, name: str, places: Sequence[int] | Array) -> Route:
        index, matrix = self.surface.routes[name]
        return Route(index, matrix[[0] * len(places) if name == "offset" else places])

    def _tangents(
        self, rows: Covariates, name: str, slopes: list[tuple[int, Effect]], relative: bool
    ) -> _Tangents:
        vectors, entries = [np.ones(len(self.weights))], []
        for start, effect in slopes:
            for place, tangent in rows.tangents(name, effect.variable, effect.values, relative):
                entries.append((place, 0 if tangent is None else len(vectors), start))
                vectors += [] if tangent is None else [tangent]
        places, vector, starts = np.array(entries, dtype=np.intp).reshape(-1, 3).T
        return _Tangents(self._route(name, places), np.array(vectors), vector, starts)

    def _changes(
        self, rows: Covariates, designs: Mapping[str, Array], start: int, effect: Effect
    ) -> _Changes:
        variable = effect.variable
        if effect.kind == "count":
            values = [rows.variables[variable] + step for step in (-1, 1)]
        else:
            values = [effect.levels[level : level + 1] for level in range(len(effect.levels))]
        first = rows.given({variable: values[0]})
        reference = []
        others: list[list[_Shift]] = [[] for _ in values[1:]]
        for name, spec in rows.specs.items():
            if not (places := spec.columns_of(variable)):
                continue
            base = first.finite_design(name, places)
            reference.append(_Shift(self._route(name, places), base - designs[name][:, places]))
            for shifts, value, moved in zip(others, values[1:], effect.moved[name], strict=True):
                some = [places[column] for column in moved]
                design = rows.given({variable: value}).finite_design(name, some)
                shifts.append(_Shift(self._route(name, some), design - base[:, moved]))
        return _Changes(reference, others, start, 2.0 if effect.kind == "count" else 1.0)

    def _indices(self, loadings: Sequence[Array]) -> list[Array]:
        return [own @ features for own, features in zip(loadings, self.features, strict=True)]

    @staticmethod
    def _shifted(
        indices: list[Array], loadings: Sequence[Array], shifts: list[_Shift]
    ) -> list[Array]:
        indices = indices.copy()
        for (index, matrix), change in shifts:
            indices[index] = indices[index] + np.dot(loadings[index] @ matrix.T, change.T)
        return indices

    def _differences(
        self, indices: list[Array], loadings: Sequence[Array], height: Callable[..., Height]
    ) -> Iterator[tuple[int, Array]]:
        """Yield the place of each discrete change, and its value at each vector and row."""
        for reference, others, start, size in self.changes:
            base = self._shifted(indices, loadings, reference)
            before = height(base).value
            for place, shifts in enumerate(others, start):
                after = height(self._shifted(base, loadings, shifts)).value
                yield place, (after - before) / size

    @np.errstate(all="ignore")
    def each(self, thetas: Array) -> Array:
        """Return each row's effects under each vector, flattened to ``(m, n * r)``."""
        loadings = self.surface.loadings(thetas)
        indices = self._indices(loadings)
        out = np.zeros((self.size, *indices[0].shape))
        first = self.surface.height(indices).first
        for (index, matrix), vectors, vector, effect in self.tangents:
            coefficients = matrix @ loadings[index].T
            for coefficient, which, place in zip(coefficients, vector, effect, strict=True):
                out[place] += first[index] * np.outer(coefficient, vectors[which])
        for place, difference in self._differences(indices, loadings, self.surface.height):
            out[place] = difference
        return np.moveaxis(out, 0, -1).reshape(len(thetas), -1)

    def totals(self, loadings: Sequence[Array]) -> Array:
        """Return the weighted sums of the effects under each vector, ``(r, m)``."""
        indices = self._indices(loadings)
        out = np.zeros((self.size, len(indices[0])))
        first = self.surface.quick_height(indices).first if self.tangents else ()
        for (index, matrix), vectors, vector, effect in self.tangents:
            sums = vectors @ (first[index] * self.weights).T
            np.add.at(out, effect, sums[vector] * (matrix @ loadings[index].T))
        for place, difference in self._differences(indices, loadings, self.surface.quick_height):
            out[place] = difference @ self.weights
        return out

    def linearized(self, loadings: Sequence[Array]) -> Array:
        """Return the weighted sums at one vector, then their gradients in its loadings."""
        indices = self._indices(loadings)
        edges = np.cumsum([1, *(own.shape[1] for own in loadings)])
        spans = [slice(*pair) for pair in pairwise(edges)]
        out = np.zeros((self.size, edges[-1]))
        if self.tangents:
            _, first, second = self.surface.height(indices, curved=True)
        for (index, matrix), vectors, vector, effect in self.tangents:
            weighted = vectors * self.weights
            sums = self._sums(first[index], second[index], weighted)[vector]
            terms = sums * (matrix @ loadings[index].T)
            terms[:, spans[index]] += sums[:, :1] * matrix
            np.add.at(out, effect, terms)

        def total(height: Height, shifts: list[_Shift]) -> Array:
            sums = self._sums(height.value, height.first, self.weights[None])[0]
            for (index, matrix), change in shifts:
                sums[spans[index]] += (height.first[index][0] * self.weights) @ change @ matrix
            return sums

        for reference, others, start, size in self.changes:
            base = self._shifted(indices, loadings, reference)
            before = total(self.surface.height(base), reference)
            for place, shifts in enumerate(others, start):
                height = self.surface.height(self._shifted(base, loadings, shifts))
                out[place] = (total(height, reference + shifts) - before) / size
        return out

    def _sums(self, value: Array, slopes: Sequence[Array], weights: Array) -> Array:
        """Sum a function of the indices under each row of weights, with the sum's gradient."""
        parts = [weights @ value.T]
        for slope, features in zip(slopes, self.features, strict=True):
            shared = features.shape[1] < slope.shape[1]
            parts.append((weights @ slope.T if shared else weights * slope) @ features.T)
        return np.hstack(parts)


class Effects:
    """The effects of some variables over some rows. Each average is computed once."""

    def __init__(
        self,
        surface: Surface,
        rows: Covariates,
        settings: Mapping[str, Any],
        effects: Sequence[Effect],
        relative: bool,
    ) -> None:
        self.rows, move = paired(rows)
        self.surface, self.settings = copy.copy(surface), settings
        self.surface.move = move
        self.effects = [_with_moved_columns(effect, self.rows) for effect in effects]
        self.relative = relative
        self._values: dict[bytes, Array] = {}
        self._expansions: dict[bytes, Expansion] = {}

    def blocks(self, most: int = BLOCK // 2) -> Iterator[RowEffects]:
        """Return the effects at consecutive runs of at most so many rows."""
        rows = self.rows
        width = sum(len(spec.names) for spec in rows.specs.values())
        size = len(rows) if rows.pooled else min(most, max(256 * BLOCK // width, 1024))
        if size >= len(rows):
            return iter([self._whole])
        return (self._at(rows.take(block)) for block in blocks(len(rows), size))

    def _at(self, rows: Covariates) -> RowEffects:
        rows = rows.given(self.settings) if self.settings else rows
        return RowEffects(self.surface, rows, self.effects, self.relative)

    @cached_property
    def _whole(self) -> RowEffects:
        """The only block, which every point of alpha's profile uses again."""
        return self._at(self.rows)

    @np.errstate(all="ignore")
    def values(self, thetas: Array) -> Array:
        """Return the average effects under each vector, ``(m, r)``."""
        if (key := thetas.tobytes()) not in self._values:
            loadings = self.surface.loadings(thetas)
            out = np.zeros((sum(len(effect.names) for effect in self.effects), len(thetas)))
            for block in self.blocks(BLOCK // 4):
                for some in blocks(len(thetas), 2 * BLOCK // len(block.weights)):
                    out[:, some] += block.totals([own[some] for own in loadings])
            self._values[key] = out.T
        return self._values[key]

    @np.errstate(all="ignore")
    def expand(self, theta: Array) -> Expansion:
        """Linearise the average effects around one vector."""
        if (key := theta.tobytes()) not in self._expansions:
            loadings = self.surface.loadings(theta[None])
            sums = np.asarray(sum(block.linearized(loadings) for block in self.blocks()))
            chain = differenced(lambda thetas: np.hstack(self.surface.loadings(thetas)))
            self._expansions[key] = Expansion(
                sums[:, 0], sums[:, 1:] @ chain.expand(theta).jacobian
            )
        return self._expansions[key]


def _with_moved_columns(effect: Effect, rows: Covariates) -> Effect:
    """Note which of a variable's columns can differ between the reference and each other value.

    With one dummy per level that is a single column, so the work grows only with the levels.
    """
    if effect.kind == "slope":
        return effect
    moved = {name: _moved(effect, spec, rows) for name, spec in rows.specs.items()}
    return effect._replace(moved=moved)


def _moved(effect: Effect, spec: DesignSpec, rows: Covariates) -> list[Array]:
    variable, places = effect.variable, spec.columns_of(effect.variable)
    own = [
        [part for part in spec.parts[place] if variable in spec.expressions[part.code].columns]
        for place in places
    ]
    alone = all(spec.expressions[code].columns == [variable] for parts in own for code, _ in parts)
    if effect.kind == "count" or not alone:
        return [np.arange(len(places))] * len(effect.names)
    specs = {"own": replace(spec, names=[spec.names[place] for place in places], parts=own)}
    levels = Covariates(
        specs, {}, {variable: effect.levels}, rows.factors, np.ones(len(effect.levels))
    )
    first, *others = levels.design("own")
    return [np.flatnonzero(other != first) for other in others]
