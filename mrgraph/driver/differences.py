"""Finds where a rank's copy of some data differs from rank 0's, once their fingerprints differ.

Only other plain values at the same position show a mistake. Hosts may round floats differently, and
times and other objects may hold details of their own process.
"""

import cmath
import dataclasses
from collections.abc import Sequence
from decimal import Decimal
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.driver.fingerprint import fingerprint

# The tolerances within which floats count as the same value, rounded differently.
_RELATIVE, _ABSOLUTE = 1e-5, 1e-10
_EXACT_TYPES = (str, bytes, int, Decimal, PurePath, type(None), np.integer, np.bool_)
_FLOAT_TYPES = (float, complex, np.inexact)
# Containers are followed only this far, because they may contain themselves.
_MAX_DEPTH = 6
_SLICE_LENGTH = 1 << 12


def first_difference(own: Sequence[Any], expected: Sequence[Any]) -> int | None:
    """Returns the first position at which two sequences of one length differ, or None."""
    for start in range(0, len(own), _SLICE_LENGTH):
        pieces = [values[start : start + _SLICE_LENGTH] for values in (own, expected)]
        if _may_differ(*pieces):
            pairs = zip(*map(_python_values, pieces), strict=False)
            for position, (a, b) in enumerate(pairs, start):
                if differ(a, b):
                    return position
    return None


def _may_differ(a: Any, b: Any) -> bool:
    """Returns whether two slices must be compared value by value, which is slow."""
    if isinstance(a, pa.Array | pa.ChunkedArray) and type(a) is type(b):
        if pa.types.is_floating(a.type):
            return differ(a.to_numpy(zero_copy_only=False), b.to_numpy(zero_copy_only=False))
        return not (pa.types.is_temporal(a.type) or a.equals(b))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.dtype.kind != "O":
        return differ(a, b)
    return fingerprint([a]) != fingerprint([b])


def _python_values(values: Any) -> Sequence[Any]:
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        return list(values)
    try:
        return list(values.to_pylist())
    except (ValueError, OverflowError):  # Python's times cannot hold all of Arrow's.
        return []


def differ(a: Any, b: Any, depth: int = _MAX_DEPTH) -> bool:
    """Returns whether two values hold different plain values."""
    if isinstance(a, _FLOAT_TYPES) and isinstance(b, _FLOAT_TYPES):
        is_close = cmath.isclose(complex(a), complex(b), rel_tol=_RELATIVE, abs_tol=_ABSOLUTE)
        return not is_close and (a == a or b == b)
    if isinstance(a, _EXACT_TYPES + _FLOAT_TYPES) or isinstance(b, _EXACT_TYPES + _FLOAT_TYPES):
        return type(a) is not type(b) or bool(a != b)
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and a.dtype.kind != "O":
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            return True
        if not np.array_equal(np.ma.getmaskarray(a), np.ma.getmaskarray(b)):
            return True
        if a.dtype.kind in "fc":
            return not np.allclose(a, b, _RELATIVE, _ABSOLUTE, equal_nan=True)
        return a.dtype.kind in "biuSU" and not np.array_equal(a, b)
    members_a, members_b = _members(a), _members(b)
    if not depth or members_a is None or members_b is None:
        return False
    return members_a.keys() != members_b.keys() or any(
        differ(member, members_b[key], depth - 1) for key, member in members_a.items()
    )


def _members(value: Any) -> dict[Any, Any] | None:
    """Returns a container's members by position or name, or None for any other object."""
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if isinstance(value, dict | set | frozenset) and all(type(key) in (str, int) for key in value):
        return value if isinstance(value, dict) else dict.fromkeys(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None
