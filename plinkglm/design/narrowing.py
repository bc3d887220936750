"""Leave out more rows once a model is built, as if they had never been read."""

from dataclasses import replace
from typing import Any

import numpy as np

from plinkglm.arrays import Array
from plinkglm.design.inputs import Inputs
from plinkglm.design.schema import SPEC_FIELDS
from plinkglm.design.spec import DesignSpec, lookup
from plinkglm.design.table import Table
from plinkglm.exceptions import InputError


def drop_incomplete(inputs: Inputs, missing: Array, argument: str) -> Inputs:
    """Drop the rows where ``argument`` is ``missing``, and learn levels and transforms again."""
    if missing.all() or inputs.missing != "drop":
        raise InputError(
            f"{argument} is missing in {missing.sum():,} of {len(missing):,} rows, first in row "
            f"{inputs.index[missing.argmax()]}. Fill them"
            + ("." if missing.all() else ", or build the model with missing='drop'.")
        )
    kept = inputs.take(np.flatnonzero(~missing)).with_groups_renumbered()
    schema = kept.schema
    arrays: dict[str, Any] = {}
    learnt: dict[str, Any] = {}
    if kept.frame is not None:
        table = Table(kept.frame)
        for name, spec in schema.specs.items():
            expressions = {code: replace(e) for code, e in spec.expressions.items()}
            values = {code: e.learn(table) for code, e in expressions.items() if not e.bare}
            if gapped := [c for c, value in values.items() if value.column.missing is not None]:
                raise InputError(
                    f"{gapped[0]} has missing values once the rows without {argument} are dropped. "
                    "Compute it as a column of the data first."
                )
            value_of = lookup(values, expressions, table)
            learnt[SPEC_FIELDS[name]] = again = DesignSpec.learn(
                list(spec.term_factors.values()),
                expressions,
                value_of,
                table,
                drop_intercept=name == "exog_scale" and schema.response.binary,
            )
            arrays[name] = again.fill(value_of, table)
    return replace(
        kept,
        rows=replace(kept.rows, **arrays),
        schema=replace(schema, **learnt),
        n_dropped=inputs.n_dropped + int(missing.sum()),
    )
