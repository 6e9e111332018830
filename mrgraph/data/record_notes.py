"""Notes on an exception which record a user's function failed on, for the TaskError to show.

A note also says that the error is the function's and not the engine's. It is kept in the
exception's `__dict__`, where `kernels/record_note.hpp` puts it too.
"""

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

from mrgraph.data.batch import Batch

_FIELD = "_mrgraph_record"
_NOTED_ROWS = 32
# This is noted for a function that was given no single record.
NO_RECORD = object()


def note_batch(error: BaseException, batch: Batch) -> None:
    """Notes the first rows of a Table's batch, which are more than a TaskError has room for."""
    note_record(error, NO_RECORD)
    with contextlib.suppress(Exception):  # Python has no value for some of Arrow's.
        note_record(error, batch.slice(0, _NOTED_ROWS).to_arrow().to_pylist())


def note_record(error: BaseException, record: Any) -> None:
    vars(error)[_FIELD] = record


def note_last_taken(error: BaseException, records: list[Any], remaining: Iterator[Any]) -> None:
    """Notes the record that `remaining`, an iterator over `records`, gave last, if it gave any."""
    if taken := len(records) - operator.length_hint(remaining):
        note_record(error, records[taken - 1])


def change_note(error: BaseException, change: Callable[[Any], Any]) -> None:
    """Replaces the noted record, if there is one, by `change(record)`."""
    for record in take_note(error):
        note_record(error, change(record))


def take_note(error: BaseException) -> list[Any]:
    """Removes an exception's note, and returns a list that has its record or is empty."""
    # A generator that a StopIteration passes through replaces it by a RuntimeError.
    cause = error.__cause__
    holders = [error, cause] if isinstance(cause, StopIteration) else [error]
    return [vars(holder).pop(_FIELD) for holder in holders if _FIELD in vars(holder)][:1]
