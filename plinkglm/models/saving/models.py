"""A model as plain data: what it is, how it reads new rows, and its training rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from plinkglm.arrays import Array, Rows
from plinkglm.design.inputs import Inputs
from plinkglm.design.schema import SPEC_FIELDS, Schema
from plinkglm.design.table import Table
from plinkglm.exceptions import InputError
from plinkglm.models.saving.archive import State
from plinkglm.models.saving.coordinates import (
    pick,
    read_coordinates,
    read_options,
    write_coordinates,
    write_options,
)
from plinkglm.models.saving.labels import read_labels, write_labels
from plinkglm.models.saving.removal import Removed, RemovedInputs
from plinkglm.models.saving.supplied import Namespace, Own, read_supplied, write_supplied

if TYPE_CHECKING:
    from plinkglm.models.base import Model

#: The public models, by name. Each enters itself, since this module lies below them.
MODELS: dict[str, type[Model]] = {}
_PUBLIC = ("PowerLinkGLM", "PowerLinkGLMM", "DoubleGLM")
_ROWS = (
    *("exog", "endog", "trials", "offset", "freq_weights", "sampling_weights", "var_weights"),
    *("exog_scale", "exog_re", "groups"),
)
_DROPPED = ("n_dropped", "n_empty")


def register(kind: type[Model]) -> None:
    """Note a model class, if it is one that files can name."""
    if kind.__name__ in _PUBLIC:
        MODELS.setdefault(kind.__name__, kind)


def has_rows(model: Model) -> bool:
    """Tell whether a model still holds its training rows."""
    return not isinstance(model.inputs, Removed)


def write_model(model: Model, own: Own, with_rows: bool) -> State:
    """Describe a model. Of the user's data it holds only the rows and columns that it uses."""
    inputs, kind = model.inputs, type(model)
    name = next(name for name, public in MODELS.items() if issubclass(kind, public))
    own.update(inputs.schema.functions)
    design = inputs.schema.to_state()
    if not with_rows:
        # Only marginal effects need these levels, and a column of text can have one for each row.
        for spec in (design[part] for part in SPEC_FIELDS.values() if part in design):
            spec["variables"] = [[variable, None] for variable, _ in spec["variables"]]
    counts = pick(model, ("nobs", "n_units", "df_resid")) | pick(inputs, _DROPPED)
    return {
        "type": name,
        "subclass": None if kind is MODELS[name] else write_supplied(kind, "model.class", own),
        "options": write_options(model._options, own),
        "design": design,
        "coordinates": write_coordinates(model.regression, own),
        "counts": counts | {"n_events": getattr(model, "n_events", None)},
        "data": _write_data(inputs) if with_rows else None,
    }


def read_model(state: State, namespace: Namespace, identifiers: dict[str, Array]) -> Model:
    """Invert `write_model`. ``identifiers`` are more columns, such as a fit's clusters."""
    subclass, counts = state["subclass"], state["counts"]
    kind = MODELS[state["type"]] if subclass is None else read_supplied(subclass, namespace)
    schema = Schema.from_state(state["design"], namespace)
    options = read_options(state["options"], namespace)
    n_groups = len(schema.group_levels)
    regression = read_coordinates(state["coordinates"], options, n_groups, namespace)

    model: Any = object.__new__(kind)
    if state["data"] is None:
        nothing = Rows(np.empty((0, len(schema.mean.names))), np.empty(0))
        model._adopt(RemovedInputs(schema=schema, **pick(counts, _DROPPED)), nothing, options)
        model.endog = model.exog = None
        model._literal = Removed(regression=regression.unanchored())
    else:
        inputs = _read_data(state["data"], schema, counts, identifiers)
        model._adopt(inputs, inputs.rows, options)
    model._name_parameters(regression)
    vars(model).update(pick(counts, ("nobs", "n_units", "df_resid")))
    if counts["n_events"] is not None:
        model.n_events = counts["n_events"]
    return model


class _SavedTable(Table):
    """What a loaded model has of the user's data."""

    def unknown(self, name: str) -> InputError:
        return InputError(
            f"A saved or pickled model keeps only the columns that it uses, and {name!r} is not "
            f"one of them. Pass the column itself, as in data[{name!r}]."
        )


def _write_data(inputs: Inputs) -> State:
    given = inputs.source.all_labels
    return {
        "rows": {name: part for name, part in pick(inputs.rows, _ROWS).items() if part is not None},
        "columns": None if inputs.frame is None else _write_columns(inputs, inputs.frame),
        "index": write_labels(inputs.index),
        "input_index": None if given.equals(inputs.index) else write_labels(given),
        "labelled": inputs.source.labelled,
        "identifiers": [],  # Version 1 of the format has this field, always empty.
        **pick(inputs, ("kept", "missing")),
    }


def _write_columns(inputs: Inputs, frame: pd.DataFrame) -> list[Any]:
    """Pair each variable with its values, or with its position in the design if it is there."""
    spec, columns = inputs.schema.mean, []
    for name, column in frame.items():
        place = spec.terms[name].start if spec.term_factors.get(name) == (name,) else None
        is_there = (
            place is not None
            and column.dtype == float
            and np.array_equal(column.to_numpy(), inputs.rows.exog[:, place])
        )
        columns.append([name, place if is_there else write_labels(pd.Index(column, copy=False))])
    return columns


def _read_column(state: State) -> Any:
    """Return a variable in the form that `clean` gives it."""
    labels = read_labels(state)
    return labels.to_numpy() if labels.dtype.kind in "biuf" else labels.array


def _read_data(
    state: State, schema: Schema, counts: State, identifiers: dict[str, Array]
) -> Inputs:
    rows, index, kept = Rows(**state["rows"]), read_labels(state["index"]), state["kept"]
    if state["columns"] is None:
        variables = None
        columns = dict(zip(schema.mean.names, rows.exog.T, strict=True)) if schema.pandas else {}
    else:
        columns = variables = {
            name: rows.exog[:, part] if isinstance(part, int) else _read_column(part)
            for name, part in state["columns"]
        }

    given = index if state["input_index"] is None else read_labels(state["input_index"])
    columns = identifiers | columns
    if not np.array_equal(kept, np.arange(len(given))):
        # The rows that were left out are never read, so any value can hold their places.
        places = np.zeros(max(len(given), kept.max() + 1), dtype=np.intp)
        places[kept] = np.arange(len(kept))
        columns = {name: values[places[: len(given)]] for name, values in columns.items()}
    source = _SavedTable.of_columns(columns, given, state["labelled"])
    about = pick(counts, _DROPPED) | {"missing": state["missing"]}
    return Inputs(rows, schema, index, kept, variables=variables, source=source, **about)
