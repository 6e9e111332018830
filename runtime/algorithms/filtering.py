"""Finds the rows of a batch that pass a condition.

The terms of `a & b & ...` are tested in turn. Once few rows are left, costly terms see only those.
"""

import math
from collections.abc import Iterator

import numpy as np

from mrgraph.data.batch import Batch, Coalescer
from mrgraph.data.columns import Rows, rows_where
from mrgraph.functions.values import Mask
from mrgraph.ir.expr import Expr
from mrgraph.ir.expr_analysis import columns_of, conjuncts
from mrgraph.runtime.algorithms.evaluation import Evaluator

# With more than this share of the rows left, picking them out costs more than testing the others.
_MAX_SHARE_TO_PICK = 1 / 4
_MIN_BATCH_ROWS = 1 << 13


class Predicate:
    """A condition, prepared for testing many batches."""

    def __init__(self, condition: Expr) -> None:
        self._terms = [(Evaluator(term), sorted(columns_of(term))) for term in conjuncts(condition)]

    def matching_rows(self, batch: Batch) -> Rows:
        """Returns the numbers of the rows for which it is true, and not false or null."""
        # The mask marks the rows that have passed so far, among `picked` or else among all rows.
        picked: Rows | None = None
        passed: Mask | None = None
        for term, names in self._terms:
            if passed is not None and not term.was_fast and _is_sparse(passed):
                picked, passed = _among(picked, rows_where(passed)), None
            try:
                mask = term.true_rows(batch if picked is None else batch.select(names).take(picked))
            except (ArithmeticError, ValueError):
                if passed is None:
                    raise
                # A row that an earlier term has rejected must not raise.
                picked, passed = _among(picked, rows_where(passed)), None
                mask = term.true_rows(batch.select(names).take(picked))
            passed = mask if passed is None else passed & mask
        assert passed is not None
        return _among(picked, rows_where(passed))


class FilterOutput:
    """Joins the small batches that a filter leaves, so that later operators are called less often.

    It delays rows by only a fraction of the input so far, so a job such as `take` still ends early.
    """

    def __init__(self, batch_bytes: int, may_wait: bool = True) -> None:
        # Rows wait only if the batch that they came from had at least this many.
        self._min_input_rows = 0 if may_wait else math.inf
        self._coalescer = Coalescer(batch_bytes, 2 * _MIN_BATCH_ROWS)
        self._batches_seen = self._batches_held = 0

    def stop_waiting(self, unless_from_large_batch: bool) -> None:
        rows = _MIN_BATCH_ROWS if unless_from_large_batch else math.inf
        self._min_input_rows = max(self._min_input_rows, rows)

    def add(self, batch: Batch, rows: Rows) -> Iterator[Batch]:
        """Takes the rows of a batch that passed, and yields any batches that are ready."""
        self._batches_seen += 1
        is_whole = len(rows) == batch.rows
        if is_whole or len(rows) >= _MIN_BATCH_ROWS or batch.rows < self._min_input_rows:
            yield from self.flush()
            yield batch if is_whole else batch.take(rows)
            return
        yield from self._coalescer.add(batch.take(rows).plain())
        self._batches_held += 1
        if self._batches_held > self._batches_seen // 2:
            yield from self.flush()

    def flush(self) -> Iterator[Batch]:
        self._batches_held = 0
        return self._coalescer.flush()


def _is_sparse(mask: Mask) -> bool:
    return bool(np.count_nonzero(mask) < len(mask) * _MAX_SHARE_TO_PICK)


def _among(picked: Rows | None, positions: Rows) -> Rows:
    return positions if picked is None else picked.take(positions)
