"""The one input path of all models: formulas, frames and arrays in, checked arrays out."""

from plinkglm.design.inputs import Inputs
from plinkglm.design.namespace import caller_namespace
from plinkglm.design.reading import read_arrays, read_formula
from plinkglm.design.schema import NewRows, Schema
from plinkglm.design.spec import DesignSpec

__all__ = [
    "DesignSpec",
    "Inputs",
    "NewRows",
    "Schema",
    "caller_namespace",
    "read_arrays",
    "read_formula",
]
