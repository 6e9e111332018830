"""Loans, which are work that one rank hands to another, and their form as bytes."""

import pickle
from typing import Any, NamedTuple

from mrgraph.data import wire
from mrgraph.data.markers import LoanId
from mrgraph.runtime.operators.scan import ScanWork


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
