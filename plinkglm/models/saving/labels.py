"""Row labels and columns of data as plain values, whatever the version of pandas."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from plinkglm.models.saving.archive import State


def write_labels(index: pd.Index) -> State:
    """Describe an index, or a column that was made one. Levels that do not occur are left out."""
    return {"names": [_write_label(name) for name in index.names], **_write_values(index)}


def read_labels(state: State) -> pd.Index:
    """Invert `write_labels`."""
    index = _read_values(state)
    index.names = [_read_label(name) for name in state["names"]]
    return index


def _write_values(index: Any) -> State:
    match index:
        case pd.RangeIndex():
            return {"type": "range", "range": [index.start, index.stop, index.step]}
        case pd.MultiIndex():
            index = index.remove_unused_levels()
            levels = [_write_values(level) for level in index.levels]
            return {"type": "multi", "levels": levels, "codes": list(map(np.asarray, index.codes))}
        case pd.CategoricalIndex():
            index = index if index.ordered else index.remove_unused_categories()
            about = {"levels": _write_values(index.categories), "ordered": bool(index.ordered)}
            return {"type": "category", "codes": index.codes, **about}
        case pd.DatetimeIndex():
            about = {"zone": _zone(index.tz), "regular": index.freq is not None}
            universal = index if index.tz is None else index.tz_convert(None)
            return {"type": "datetime", "values": universal.to_numpy(), **about}
        case pd.PeriodIndex():
            starts = index.to_timestamp(how="start").to_numpy()
            return {"type": "period", "values": starts, "frequency": index.freqstr}
        case pd.IntervalIndex():
            ends = [_write_values(side) for side in (index.left, index.right)]
            return {"type": "interval", "ends": ends, "closed": index.closed}
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "biufm":
        return {"type": "array", "values": index.to_numpy()}
    kind = "object" if index.dtype == object else "list"
    return {"type": kind, "values": [_write_label(label) for label in index.tolist()]}


def _read_values(state: State) -> Any:
    match state["type"]:
        case "range":
            return pd.RangeIndex(*state["range"])
        case "multi":
            return pd.MultiIndex([_read_values(level) for level in state["levels"]], state["codes"])
        case "category":
            dtype = pd.CategoricalDtype(_read_values(state["levels"]), state["ordered"])
            return pd.CategoricalIndex(pd.Categorical.from_codes(state["codes"], dtype=dtype))
        case "datetime":
            index = pd.DatetimeIndex(state["values"])
            if state["zone"] is not None:
                index = index.tz_localize("UTC").tz_convert(state["zone"])
            return pd.DatetimeIndex(index, freq="infer") if state["regular"] else index
        case "period":
            return pd.DatetimeIndex(state["values"]).to_period(state["frequency"])
        case "interval":
            return pd.IntervalIndex.from_arrays(*map(_read_values, state["ends"]), state["closed"])
        case "array":
            return pd.Index(state["values"], copy=False)
    labels = [_read_label(label) for label in state["values"]]
    return pd.Index(labels, object if state["type"] == "object" else None, tupleize_cols=False)


def _zone(zone: datetime.tzinfo | None) -> str | None:
    if zone is None:
        return None
    if (offset := zone.utcoffset(None)) is not None:
        return str(datetime.timezone(offset))
    # dateutil's zones have no name but that of their file.
    return (
        str(getattr(zone, "_filename", zone)).rpartition("zoneinfo/")[2].replace("tzlocal()", "UTC")
    )


def _write_label(label: Any) -> Any:
    match label:
        case str() | int() | float() | None:
            return label
        case np.number() | np.bool_():
            return label.item()
        case tuple():
            return {"tuple": [_write_label(part) for part in label]}
        case _ if label is pd.NA or label is pd.NaT:
            return None
        case datetime.datetime():
            return {"timestamp": label.isoformat()}
        case datetime.date():
            return {"date": label.isoformat()}
        case datetime.timedelta():
            return {"timedelta": pd.Timedelta(label).isoformat()}
        case pd.Period():
            return {"period": [label.start_time.isoformat(), label.freqstr]}
        case pd.Interval():
            return {"interval": [_write_label(label.left), _write_label(label.right), label.closed]}
    return str(label)


def _read_label(state: Any) -> Any:
    match state:
        case {"tuple": parts}:
            return tuple(map(_read_label, parts))
        case {"timestamp": text}:
            return pd.Timestamp(text)
        case {"date": text}:
            return datetime.date.fromisoformat(text)
        case {"timedelta": text}:
            return pd.Timedelta(text)
        case {"period": [start, frequency]}:
            return pd.Period(start, frequency)
        case {"interval": [left, right, closed]}:
            return pd.Interval(_read_label(left), _read_label(right), closed)
    return state
