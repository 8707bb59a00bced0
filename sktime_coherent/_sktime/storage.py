"""An estimator's state as plain data: arrays, numbers, text, lists and dicts.

Inner classes are stored under a stable name as a dict of their declared fields, so they can be moved or
renamed. A change to the fields of a released format needs a new `FORMAT_VERSION` and a migration.
Estimators that the user passed in are left to pickle.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sktime.forecasting.base import ForecastingHorizon

from sktime_coherent._core.series.absurd import Largest
from sktime_coherent._core.series.gaps import Activity
from sktime_coherent._frames.calendar import with_frequency
from sktime_coherent._frames.feed import Feed
from sktime_coherent._frames.pattern import Pattern

FORMAT_VERSION = 2

_TYPE = "__type__"
_SHARED = {"feed": Feed, "feed-activity": Activity, "feed-largest": Largest}
"""What any record may hold."""


class Format(NamedTuple):
    """How the record of one kind of estimator is saved."""

    types: Mapping[str, type]
    """The dataclasses and named tuples that it may hold, by the names they are saved under."""
    from_format_1: Callable[[dict[str, Any]], Any]
    """From the plain attributes of a fitted estimator of format 1 to its record, as plain data."""


def typed(name: str, fields: Mapping[str, Any] | None = None, /, **more: Any) -> dict[str, Any]:
    """For migrations: the plain form of the inner class that is saved under `name`."""
    return {**(fields or {}), **more, _TYPE: name}


def type_name(plain: Any) -> str | None:
    """For migrations: the name of the inner class that `plain` stands for, if any."""
    return plain.get(_TYPE) if type(plain) is dict else None


def pack(state: dict[str, Any], form: Format) -> dict[str, Any]:
    """`state` as plain data, under the format version."""
    names = {cls: name for name, cls in {**_SHARED, **form.types}.items()}
    return {"format_version": FORMAT_VERSION, "state": _encode(state, names)}


def unpack(packed: dict[str, Any], form: Format, upgrade: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
    """The state that `pack` stored. `upgrade` turns the plain state of format 1 into today's."""
    version, state = packed["format_version"], packed["state"]
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This estimator was saved in format {version}, but this release of sktime_coherent reads "
            f"formats up to {FORMAT_VERSION}. Upgrade the package."
        )
    return _decode(upgrade(state) if version == 1 else state, {**_SHARED, **form.types})


def own_attributes(attributes: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The public attributes that are no parameters: users' own notes, and sktime's models by column."""
    return {name: value for name, value in attributes.items() if name[0] != "_" and name not in parameters}


def _encode(value: Any, names: Mapping[type, str]) -> Any:
    if type(value) in names:
        declared = getattr(value, "_fields", None) or [field.name for field in dataclasses.fields(value)]
        fields = {name: getattr(value, name) for name in declared}
        return {_TYPE: names[type(value)], **_encode(fields, names)}
    if type(value) is dict:
        return {key: _encode(item, names) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_encode(item, names) for item in value)
    if isinstance(value, ForecastingHorizon):
        steps = _encode(value.to_pandas(), names)
        return {_TYPE: "horizon", "values": steps, "is_relative": value.is_relative}
    if isinstance(value, pd.Index):
        return {_TYPE: "index", "names": list(value.names), **_encode_index(value, names)}
    if isinstance(value, pd.Series):
        fields = {"data": value.to_numpy(), "index": _encode(value.index, names), "name": value.name}
        return {_TYPE: "series", **fields}
    if isinstance(value, pd.DataFrame):
        data = [pd.Index(value.iloc[:, column]) for column in range(value.shape[1])]
        return {
            _TYPE: "frame",
            **_encode({"data": data, "index": value.index, "columns": value.columns}, names),
        }
    return value


def _encode_index(index: pd.Index, names: Mapping[type, str]) -> dict[str, Any]:
    if isinstance(index, pd.MultiIndex):
        return {"levels": _encode(list(index.levels), names), "codes": [np.array(c) for c in index.codes]}
    if isinstance(index, pd.RangeIndex):
        return {"range": [index.start, index.stop, index.step]}
    if isinstance(index, pd.PeriodIndex):
        return {"ordinals": index.asi8, "freq": index.freqstr}
    if isinstance(index, pd.DatetimeIndex):
        named = getattr(index.tz, "key", None) or getattr(index.tz, "zone", None)
        return {"utc": np.array(index.values), "tz": named or index.tz, "freq": _encode_freq(index.freq)}
    return {"values": index.to_numpy() if index.dtype.kind in "biuf" else _encode(index.tolist(), names)}


def _encode_freq(freq: Any) -> tuple[str, int, dict[str, Any]] | None:
    """Its class and arguments. Its name would lose holidays and opening hours, and many have none."""
    if freq is None:
        return None
    arguments = {name: value for name, value in freq.kwds.items() if name != "calendar"}
    if getattr(freq, "calendar", None) is not None:
        weekmask = "".join(map(str, freq.calendar.weekmask.astype(int)))
        arguments |= {"weekmask": weekmask, "holidays": list(freq.calendar.holidays)}
    return type(freq).__name__, freq.n, arguments


def _decode_freq(freq: Any) -> Any:
    if isinstance(freq, tuple):
        kind, n, arguments = freq
        return (Pattern if kind == "Pattern" else getattr(pd.offsets, kind))(n, **arguments)
    # Format 1 held a name, the arguments of a DateOffset, or those of working days.
    if isinstance(freq, list):
        return pd.offsets.CustomBusinessDay(freq[0], weekmask=freq[1], holidays=freq[2])
    return pd.DateOffset(**freq) if isinstance(freq, dict) else pd.tseries.frequencies.to_offset(freq)


def _decode(value: Any, types: Mapping[str, type]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_decode(item, types) for item in value)
    if type(value) is not dict:
        return value
    fields = {key: _decode(item, types) for key, item in value.items() if key != _TYPE}
    match value.get(_TYPE):
        case None:
            return fields
        case "horizon":
            return ForecastingHorizon(fields["values"], fields["is_relative"])
        case "index":
            return _decode_index(fields).set_names(fields["names"])
        case "series":
            return pd.Series(**fields)
        case "frame":
            columns = {number: column.array for number, column in enumerate(fields["data"])}
            return pd.DataFrame(columns, fields["index"]).set_axis(fields["columns"], axis=1)
    return types[value[_TYPE]](**fields)


def _decode_index(fields: dict[str, Any]) -> pd.Index:
    if "levels" in fields:
        return pd.MultiIndex(fields["levels"], fields["codes"])
    if "range" in fields:
        return pd.RangeIndex(*fields["range"])
    if "ordinals" in fields:
        return pd.PeriodIndex.from_ordinals(fields["ordinals"], freq=fields["freq"])
    if "values" in fields:
        return pd.Index(fields["values"], tupleize_cols=False)
    stamps = pd.DatetimeIndex(fields["utc"])
    if fields["tz"] is not None:
        stamps = stamps.tz_localize("UTC").tz_convert(fields["tz"])
    return with_frequency(stamps, _decode_freq(fields["freq"]))
