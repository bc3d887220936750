"""The user's own objects, which plain data cannot describe: a state holds only their names."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from plinkglm.exceptions import InputError
from plinkglm.models.saving.archive import State

#: Those met while writing, which a pickle carries beside the state.
Own: TypeAlias = dict[str, Any]
Namespace: TypeAlias = Mapping[str, Any]


def write_supplied(value: Any, name: str, own: Own) -> State:
    """Set an object aside under a name. Names have a dot, so that no formula can use them."""
    own[name] = value
    kind = value if isinstance(value, type) else type(getattr(value, "dist", value))
    return {"supplied": name, "description": kind.__name__}


def read_supplied(state: State, namespace: Namespace) -> Any:
    """Fetch the object again, or say how to pass it."""
    name = state["supplied"]
    if name not in namespace:
        raise InputError(
            f"The fit uses your own {state['description']}, which is not saved with it. "
            f"Pass it as namespace={{{name!r}: ...}}."
        )
    return namespace[name]
