"""Makes the outcomes of `try_map`, and picks the results or the failures from them.

An *outcome* is what the function returned, or else a `FailedOutcome`.
"""

import pickle
from collections.abc import Callable, Hashable
from typing import Any

from mrgraph._kernels.columns import has_instance
from mrgraph.data import pickling
from mrgraph.data.batch import ITEM, Batch
from mrgraph.errors import FailedOutcome, FailedRecord
from mrgraph.runtime.error_text.records import short_repr
from mrgraph.runtime.error_text.tracebacks import summary_of, traceback_text

_MAX_KNOWN_STACKS = 256


class Retrier:
    """Takes over a record for which a function has raised, and returns its outcome."""

    def __init__(self, fn: Callable[[Any], Any], retries: int) -> None:
        self._fn, self._retries = fn, retries
        # The text of each stack that has raised. Formatting one takes as long as many calls.
        self._stack_texts: dict[Hashable, str] = {}

    def __call__(self, record: Any, error: Exception) -> Any:
        for _ in range(self._retries):
            # The frames of a failed try may hold the memory that the next one needs.
            error.with_traceback(None)
            try:
                return self._fn(record)
            except Exception as next_error:
                error = next_error
        texts = map(_encodable, (type(error).__name__, _message(error), self._traceback(error)))
        failure = FailedRecord(_picklable(record), *texts)
        error.with_traceback(None)
        del error  # It would be in a cycle with this frame.
        return FailedOutcome(failure)

    def _traceback(self, error: Exception) -> str:
        is_chained = error.__cause__ is not None or error.__context__ is not None
        if is_chained or isinstance(error, ExceptionGroup):
            return traceback_text(error, is_users=True)
        summary, stack, trace = summary_of(error), [], error.__traceback__
        while trace:
            code = trace.tb_frame.f_code
            stack.append((code.co_filename, code, trace.tb_lasti))
            trace = trace.tb_next
        if (known := self._stack_texts.get(tuple(stack))) is not None:
            return known + summary
        text = traceback_text(error, is_users=True)
        if text.endswith(summary) and len(self._stack_texts) < _MAX_KNOWN_STACKS:
            self._stack_texts[tuple(stack)] = text.removesuffix(summary)
        return text


def picked(outcomes: Batch, failed: bool) -> list[Batch]:
    """Returns the failures among some outcomes if `failed`, or else the results."""
    items = outcomes.columns.get(ITEM)
    if not isinstance(items, list) or not has_instance(items, FailedOutcome):
        return [] if failed else [outcomes]
    if failed:
        return [Batch.of_records([o.failure for o in items if type(o) is FailedOutcome])]
    return [Batch.of_records([o for o in items if type(o) is not FailedOutcome])]


def _message(error: Exception) -> str:
    try:
        return str(error)
    except Exception:
        return "<exception str() failed>"


def _encodable(text: str) -> str:
    """Escapes lone surrogates, such as those of a file name, which no file or Table could hold."""
    return text.encode(errors="backslashreplace").decode()


def _picklable(record: Any) -> Any:
    """Returns the record, or its short text if it would not survive pickling."""
    try:
        data, buffers = pickling.dumps_out_of_band(record)
        pickle.loads(data, buffers=buffers)
    except Exception:
        return short_repr(record)
    return record
