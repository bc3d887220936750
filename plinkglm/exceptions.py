"""The errors and warnings that plinkglm raises.

Where statsmodels has a class for the same event, ours derives from it, so that an ``except``
clause or a warning filter written for statsmodels keeps working.
"""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from statsmodels.tools import sm_exceptions

ConvergenceWarning = sm_exceptions.ConvergenceWarning

_collected: ContextVar[list[Warning] | None] = ContextVar("collected", default=None)


class InputError(ValueError):
    """The data, a formula or an argument cannot be used as given."""


class IdentificationError(ValueError):
    """The likelihood has no unique, finite maximum."""


class PerfectSeparationError(IdentificationError, sm_exceptions.PerfectSeparationError):
    """Some terms predict the outcome without error, so their estimates are infinite."""


class BoundaryWarning(sm_exceptions.ModelWarning):
    """An estimate lies on the edge of its range: alpha at a bound, or a zero variance."""


class InfluenceWarning(sm_exceptions.ModelWarning):
    """Some observations move a posterior too much for leave-one-out to be approximated."""


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the user's line, however deep the call."""
    if (collected := _collected.get()) is not None:
        collected.append(category(message))
        return
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def collected_warnings() -> Iterator[list[Warning]]:
    """Gather this thread's calls of `warn` in a list, and issue none of them.

    `warnings.catch_warnings` would change the filters of every thread.
    """
    collected: list[Warning] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


@contextmanager
def needs_extra(extra: str, reason: str) -> Iterator[None]:
    """Wrap the import of an optional package, so that its failure names the extra to install."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"{reason}. Install the {extra} extra: pip install 'plinkglm[{extra}]'."
        ) from error
