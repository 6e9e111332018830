"""Writes JSON Lines files, with one JSON value per line."""

import dataclasses
import datetime
import json
from typing import Any

import numpy as np

from mrgraph._kernels import lines as kernel
from mrgraph._kernels.json import has_tuple_subclass
from mrgraph.data.batch import ITEM, KEY, VALUE, Batch
from mrgraph.ir.write import Sink
from mrgraph.runtime.io.sinks.text import formats_like_python


def _with_named_tuples_as_dicts(value: Any) -> Any:
    """Converts named tuples at any depth. `json` would write them as lists, without the names."""
    if not has_tuple_subclass(value):
        return value
    if hasattr(value, "_asdict"):
        return _with_named_tuples_as_dicts(value._asdict())
    if isinstance(value, dict):
        return {key: _with_named_tuples_as_dicts(member) for key, member in value.items()}
    return list(map(_with_named_tuples_as_dicts, value))


def _to_json_value(value: Any) -> Any:
    """Converts a NumPy value, date, time or dataclass to a value that `json` can encode."""
    # Long doubles (type codes "g" and "G") have no equivalent Python type.
    if isinstance(value, np.ndarray | np.number | np.bool_) and value.dtype.char not in "gG":
        return _with_named_tuples_as_dicts(value.tolist())
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return _with_named_tuples_as_dicts(fields)
    raise TypeError(f"JSON cannot represent {value!r:.80}: convert it with map, or use checkpoint")


_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_to_json_value).encode


def _blame_field(records: list[Any]) -> None:
    """Raises a TypeError that names the first field that JSON cannot represent, if there is one."""
    for record in records:
        for name, value in record.items() if isinstance(record, dict) else ():
            try:
                _encode(value)
            except TypeError as error:
                raise TypeError(f"field {name!r} ({type(value).__name__}): {error}") from None


class JsonSink(Sink):
    """Writes each record as JSON. The kernel formats simple columns, and `json` the rest."""

    suffix = ".jsonl"

    def write(self, batch: Batch) -> None:
        packed = batch.packed()
        columns = [packed[ITEM]] if ITEM in batch.columns else [packed[KEY], packed[VALUE]]
        if all(map(formats_like_python, columns)):
            self.file.write(kernel.join(columns, kernel.Style.json, ",")[0].data)
            return
        records = [r._asdict() if hasattr(r, "_fields") else r for r in batch.records()]
        records = _with_named_tuples_as_dicts(records)
        try:
            lines = list(map(_encode, records))
        except TypeError:
            _blame_field(records)
            raise
        # UTF-8 cannot encode a lone surrogate. Python's backslash escape for one is valid JSON.
        self.file.write("\n".join([*lines, ""]).encode(errors="backslashreplace"))
