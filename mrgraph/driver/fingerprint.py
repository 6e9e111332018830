"""Fingerprints an in-memory source, to check cheaply that all ranks hold the same copy of it.

A fingerprint is a digest of a small sample of the values, so it can miss a difference.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.ir.identity import digest
from mrgraph.ir.scan import Scan

_MAX_SAMPLES = 16
_MAX_MEMBERS = 8
_MAX_DICT_KEYS = 16
_MAX_DEPTH = 3


def fingerprint(node: Scan) -> int:
    """Returns a digest of a sample of the scan's replicated data.

    Equal data gives equal digests. Random or reordered data most likely gives different ones.
    """
    columns = node.source.replicated_data()
    return digest(
        [[_normalize(value, _MAX_DEPTH) for value in _sample(column)] for column in columns]
    )


def _sample(values: Sequence[Any]) -> list[Any]:
    """Returns up to `_MAX_SAMPLES` evenly spaced values."""
    return [values[index] for index in range(0, len(values), len(values) // _MAX_SAMPLES + 1)]


def _normalize(value: Any, depth: int) -> Any:
    """Reduces a value to a small form that is the same in every process.

    Anything whose representation may differ between processes, although its meaning does not, is
    left out.
    """
    if isinstance(value, pa.Scalar):
        arrow_type = value.type
        value = (
            None
            if pa.types.is_temporal(arrow_type) or pa.types.is_nested(arrow_type)
            else value.as_py()
        )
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
    return [_normalize(member, depth - 1) for member in _members(value)] if depth else None


def _members(value: Any) -> Sequence[Any]:
    """Returns the members of a container that count towards the fingerprint."""
    if isinstance(value, tuple | list):
        return value[:_MAX_MEMBERS]
    if type(value) is np.ndarray:
        return list(value.flat[:_MAX_MEMBERS])
    if (
        type(value) is dict
        and len(value) <= _MAX_DICT_KEYS
        and all(type(key) is str for key in value)
    ):
        return [value[key] for key in sorted(value)]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return ()
