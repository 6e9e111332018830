"""Fingerprints data in memory, so that ranks can compare their copies without sending them.

A fingerprint is a checksum of the data's pickle, and so covers every value. Equal fingerprints mean
equal data. Equal data can still pickle differently, for example if a dict is in another order.
"""

import contextlib
import pickle
import re
import types
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from mrgraph._kernels import checksum

# Values are pickled in slices, which bounds the pickler's memo and any copy of a strided array.
_SLICE_LENGTH = 1 << 16
_ADDRESS = re.compile(r"0x[0-9a-f]+")


class _ChecksumFile:
    """A file that keeps only a checksum of what is written to it."""

    def __init__(self) -> None:
        self.checksum = 0

    def write(self, data: Any) -> None:
        self.checksum = checksum.update(self.checksum, pickle.PickleBuffer(data).raw())


class _Pickler(pickle.Pickler):
    """Pickles any value, by describing the parts that have no pickle. It is never unpickled."""

    def reducer_override(self, value: Any) -> Any:
        if value is _description:
            return NotImplemented
        if isinstance(value, type):
            return _description, (value.__module__, value.__qualname__)
        if isinstance(value, types.FunctionType):
            # These are the state, so that a function that refers to itself is pickled only once.
            captured = (value.__closure__, value.__defaults__, value.__kwdefaults__)
            line = value.__code__.co_firstlineno
            return _description, (value.__module__, value.__qualname__, line), captured
        if isinstance(value, types.BuiltinFunctionType):
            return NotImplemented
        try:
            if isinstance(value, types.CellType):
                return _description, (), [value.cell_contents]
            reduced = value.__reduce_ex__(5)
        except Exception:
            return _description, (_ADDRESS.sub("", repr(value)),)
        if isinstance(reduced, str):
            return _description, (reduced,)
        # The pickler would insist on a real class after some constructors, such as `__newobj__`.
        return _description, (reduced[0], *reduced[1]), *reduced[2:5]


class _SetSortingPickler(_Pickler):
    """Also sorts sets, whose order differs between processes. This costs a call for each value."""

    def persistent_id(self, value: Any) -> Any:
        if type(value) in (set, frozenset):
            with contextlib.suppress(TypeError):
                return sorted(value)
            return sorted(fingerprint([[member]], sort_sets=True) for member in value)
        return None


def _description(*parts: Any) -> None:
    """Stands for a constructor in the pickles of `_Pickler`. It is never called."""


def fingerprint(sequences: Sequence[Sequence[Any]], sort_sets: bool = False) -> int:
    """Returns a 64-bit checksum of lists, ranges, NumPy arrays or Arrow arrays. It never raises."""
    file = _ChecksumFile()
    pickler_class = _SetSortingPickler if sort_sets else _Pickler

    def dump(value: Any) -> None:
        # The callback returns None, so each buffer goes to the checksum without a copy.
        pickler_class(file, 5, buffer_callback=file.write).dump(value)

    for piece in chain.from_iterable(map(_pieces, sequences)):
        try:
            dump(piece)
        except Exception:
            # A value that fails, perhaps because it is nested too deeply, must not hide the others.
            for value in piece:
                with contextlib.suppress(Exception):
                    dump(value)
    return file.checksum


def _pieces(values: Any) -> Iterable[Any]:
    """Returns the values to pickle for one sequence."""
    if isinstance(values, np.memmap) and values.mode == "r" and values.filename:
        # No rank has a copy of its own, and none should read the whole file.
        mapping: Any = values
        while isinstance(mapping.base, np.ndarray):
            mapping = mapping.base
        start = mapping.offset + values.ctypes.data - mapping.ctypes.data
        return [(str(values.filename), start, values.shape, values.strides, values.dtype)]
    if isinstance(values, list | np.ndarray):
        return (values[n : n + _SLICE_LENGTH] for n in range(0, len(values), _SLICE_LENGTH))
    return [values]
