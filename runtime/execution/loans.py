"""Loans, which are work that one rank hands to another, and their form as bytes."""

import io
import pickle
from enum import Enum
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

from mrgraph.data import wire
from mrgraph.data.batch import Batch
from mrgraph.data.markers import LoanId
from mrgraph.runtime.operators.scan import ScanWork

# These are pickled by name, so their copies are the same objects.
_NAMED_TYPES = (type, FunctionType, BuiltinFunctionType, Enum)


class Loan(NamedTuple):
    id: LoanId
    # The rank that had the work at the start.
    owner: int
    work: ScanWork
    # If the work is rows that wait within a map, this has the map's number and the step's position.
    step: tuple[int, int] | None = None

    def encode(self) -> list[memoryview]:
        rows = self.work.rows
        without_rows = self._replace(work=self.work._replace(rows=None))
        return wire.join([pickle.dumps(without_rows), wire.encode(rows) if rows else b""])


def decode_message(payload: memoryview) -> Any:
    """Returns a loan, or any value that `encode_message` was given."""
    description, rows = wire.split(payload)
    message = pickle.loads(description)
    return message._replace(work=message.work._replace(rows=wire.decode(rows))) if rows else message


def encode_message(message: object) -> list[memoryview]:
    return wire.join([pickle.dumps(message), b""])


class _ValuePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        equals: object = type(value).__eq__
        if equals is object.__eq__ and not isinstance(value, _NAMED_TYPES):
            raise pickle.PicklingError
        return NotImplemented


def are_values(batch: Batch) -> bool:
    """Returns whether copies can stand in for the rows.

    That is not so for an object that is compared by identity, such as a sentinel.
    """
    try:
        pickler = _ValuePickler(io.BytesIO(), protocol=5, buffer_callback=lambda _: False)
        pickler.dump([column for column in batch.columns.values() if isinstance(column, list)])
    except Exception:
        return False
    return True
