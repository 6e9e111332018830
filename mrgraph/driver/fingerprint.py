"""Telling cheaply whether ranks hold the same copy of a source, from a few of its values."""

import dataclasses
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.ir.identity import digest
from mrgraph.ir.scan import Scan

_PLACES = 16
_MEMBERS = 8
_DEPTH = 3


def fingerprint(node: Scan) -> int:
    """Equal for equal data, and most likely not for data that is random or in another order."""
    columns = node.source.replicated_data()
    return digest([[_plain(value, _DEPTH) for value in _spread(column)] for column in columns])


def _spread(values: Sequence[Any]) -> list[Any]:
    return [values[place] for place in range(0, len(values), len(values) // _PLACES + 1)]


def _plain(value: Any, depth: int) -> Any:
    """None for whatever may differ between processes although it means the same."""
    if isinstance(value, pa.Scalar):
        kind = value.type
        value = None if pa.types.is_temporal(kind) or pa.types.is_nested(kind) else value.as_py()
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in (str, bytes):
        return value[:64], value[-64:]
    if type(value) is float:
        return f"{value:.5g}"  # Hosts may round differently.
    if type(value) in (int, bool):
        return hash(value)
    if isinstance(value, PurePath):
        return str(value)
    return [_plain(member, depth - 1) for member in _members(value)] if depth else None


def _members(value: Any) -> Sequence[Any]:
    if isinstance(value, tuple | list):
        return value[:_MEMBERS]
    if type(value) is np.ndarray:
        return list(value.flat[:_MEMBERS])
    if type(value) is dict and len(value) <= _PLACES and all(type(key) is str for key in value):
        return [value[key] for key in sorted(value)]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return ()
