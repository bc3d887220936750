"""Save, load, pickle and copy fits, all through one versioned state of plain data.

docs/file-format.md defines the format. It is a promise: whatever changes in the package, the files
in tests/models/saving/files must go on loading, whole.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import joblib

from plinkglm.exceptions import InputError
from plinkglm.models.saving import archive
from plinkglm.models.saving.archive import File, State
from plinkglm.models.saving.fits import (
    anticipate,
    cluster_columns,
    predict_effects,
    read_fit,
    write_fit,
)
from plinkglm.models.saving.models import has_rows, read_model, write_model
from plinkglm.models.saving.supplied import Own

if TYPE_CHECKING:
    from plinkglm.models.base import Model


def load(path: File | State, namespace: Mapping[str, Any] | None = None) -> Any:
    """Return the fit or the posterior that ``save`` wrote, in this release or any earlier one.

    No pickle is read. But a formula is Python code, which runs when the fit predicts, and the
    modules that it names are imported at once: load only files from a source that you trust.

    Parameters
    ----------
    path : str, path or binary file
    namespace : mapping, optional
        Your own functions that the formula names, such as ``{"dose": dose}`` or ``globals()``.
        They are not saved.

    Raises
    ------
    InputError
        If the file is truncated, damaged, not plinkglm's or from a later release, or if
        ``namespace`` lacks something.

    Examples
    --------
    >>> import io
    >>> import plinkglm as plg
    >>> beetles = plg.datasets.load_beetles()
    >>> fit = plg.PowerLinkGLM.from_formula("killed + survived ~ logdose", beetles).fit()
    >>> fit.save(file := io.BytesIO(), remove_data=True)
    >>> plg.load(io.BytesIO(file.getvalue())).predict({"logdose": [1.8]}).round(3).tolist()
    [0.671]
    """
    if not isinstance(namespace, Mapping | None):
        raise InputError(
            f"namespace must be a dict of names, such as globals(), but it is {namespace!r}."
        )
    if isinstance(path, dict):  # A pickle hands over the state itself.
        archive.check_version(path, "The pickle")
        return _restore(path, namespace or {})
    state = archive.read(path)
    try:
        return _restore(state, namespace or {})
    except (KeyError, IndexError, TypeError) as error:
        raise archive.damaged(archive.describe(path), error) from error


# Pickles then name nothing but this public function, however the package is rearranged.
load.__module__ = "plinkglm"


def _restore(state: State, namespace: Mapping[str, Any]) -> Any:
    model = read_model(state["model"], namespace, cluster_columns(state))
    return model if state["fit"] is None else read_fit(state["fit"], model, namespace)


def _state(model: Model, fit: Any, remove_data: bool = False) -> tuple[State, Own]:
    """Describe a model with any fit of it, and set aside the user's own objects."""
    own: Own = {}
    if remove_data and has_rows(model):
        anticipate(fit)
    with_rows = has_rows(model) and not remove_data
    parts = {
        "model": write_model(model, own, with_rows),
        "fit": None if fit is None else write_fit(fit, own, with_rows),
    }
    return archive.stamped(parts), own


class Pickled:
    """A model or a fit, which pickle, joblib and ``copy.deepcopy`` see as its plain state."""

    def _saved_parts(self) -> tuple[Any, Any]:
        """Return the model, and the fit if this is one."""
        return self, None

    def __reduce__(self) -> tuple[Any, ...]:
        state, own = _state(*self._saved_parts())
        # The wrapper sends lambdas and local functions by value, which pickle cannot.
        sent = joblib.wrap_non_picklable_objects(own, keep_wrapper=False) if own else None
        return load, (state, sent)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        model, fit = self._saved_parts()
        state, own = _state(model, fit)
        other = _restore(copy.deepcopy(state, memo), own)
        if has_rows(model):  # A copy stays in this process, so it can keep the other columns.
            copied = other._saved_parts()[0]
            copied.inputs = replace(copied.inputs, source=model.inputs.source)
        return other

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other


class Saved(Pickled):
    """A fit that can be saved, and can let go of its training rows."""

    model: Model
    load = staticmethod(load)

    def _saved_parts(self) -> tuple[Any, Any]:
        return self.model, self

    def save(self, fname: File, remove_data: bool = False) -> None:
        """Write the fit to a file, which `plinkglm.load` reads in this release and later ones.

        Parameters
        ----------
        fname : str, path or binary file
            A path is replaced atomically: after a failure, an existing file is as it was.
        remove_data : bool
            Leave the training rows out of the file, as `remove_data` does. This fit keeps them.
            Otherwise the file holds the rows and the columns that the model uses.
        """
        predict_effects(self)
        archive.write(_state(self.model, self, remove_data)[0], fname)

    def remove_data(self) -> None:
        """Drop the training rows from this fit. Its model and the model's other fits keep theirs.

        Parameters, summaries, tests of constraints, criteria, and predictions for new data with
        their intervals stay as they are; what they need of the rows is computed first. Residuals,
        marginal effects and refits then raise an `InputError`.
        """
        lean = _restore(*_state(self.model, self, remove_data=True))
        vars(self).clear()
        vars(self).update(vars(lean))
