"""Choosing among links, models and terms."""

from plinkglm.selection.comparison import compare, compare_links
from plinkglm.selection.stepwise import stepwise
from plinkglm.selection.table import Comparison

__all__ = ["Comparison", "compare", "compare_links", "stepwise"]
