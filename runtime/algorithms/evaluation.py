"""Evaluates an expression on a batch, by calling each function's kernel on whole columns.

A row may raise only in a part of the expression that the row needs: the branch of `where` that it
takes, or the right side of `&` or `|` when the left side does not decide the result. Computing
every part on every row is faster, so that is tried first. Only if it raises is the expression
evaluated again, with each part limited to the rows that need it.
"""

from collections.abc import Generator
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.data.batch import Batch
from mrgraph.data.columns import Rows
from mrgraph.functions import values
from mrgraph.functions.constants import constant
from mrgraph.functions.function import Nulls
from mrgraph.functions.values import Mask, Value
from mrgraph.ir.expr import Call, Col, Expr, Lit
from mrgraph.ir.expr_analysis import call_type, invoke
from mrgraph.ir.node import count_uses, post_order

# An evaluation is a generator. It yields each nested evaluation and is sent its result, so a deep
# expression does not use Python's stack.
_Evaluation: TypeAlias = Generator["_Evaluation", pa.Array, pa.Array]


def evaluate(expr: Expr, batch: Batch) -> pa.Array:
    """Returns the expression's value for each row of the batch."""
    try:
        return _evaluate_all_rows(expr, batch)
    except (ArithmeticError, ValueError):
        if not any(_short_circuits(subexpr) for subexpr in post_order([expr])):
            raise
    return _run(_evaluate_masked(np.ones(batch.rows, bool), expr, batch, {}))


def matching_rows(expr: Expr, batch: Batch) -> Rows:
    """Returns the numbers of the rows for which the predicate is true, and not false or null."""
    return _row_numbers(values.true_rows(evaluate(expr, batch)))


def filtered(expr: Expr, batch: Batch) -> Batch:
    """Returns the rows of the batch for which the predicate is true."""
    kept = values.true_rows(evaluate(expr, batch))
    return batch if kept.all() else batch.take(_row_numbers(kept))


def _row_numbers(mask: Mask) -> Rows:
    return np.flatnonzero(mask).astype(np.uint32)


def _short_circuits(subexpr: Expr) -> bool:
    """Returns whether this is a call that needs its later arguments on only some rows."""
    return isinstance(subexpr, Call) and subexpr.definition.needed_rows is not None


def _run(evaluation: _Evaluation) -> pa.Array:
    """Runs an evaluation and its nested ones on an explicit stack, and returns the result."""
    stack, result = [evaluation], None
    while stack:
        try:
            stack.append(stack[-1].send(result))
            result = None
        except StopIteration as finished:
            stack.pop()
            result = finished.value
    return result


def _evaluate_all_rows(expr: Expr, batch: Batch) -> pa.Array:
    """Computes every subexpression on every row, and frees each result after its last use."""
    computed: dict[Expr, Value] = {}
    uses = count_uses([expr])
    for subexpr in list(uses):
        if not isinstance(subexpr, Call):
            computed[subexpr] = _leaf(subexpr, batch)
            continue
        computed[subexpr] = _call(
            subexpr, [computed[argument] for argument in subexpr.arguments], batch.rows
        )
        for argument in subexpr.arguments:
            uses[argument] -= 1
            if not uses[argument]:
                del computed[argument]
    return values.as_array(computed[expr], batch.rows)


def _leaf(subexpr: Expr, batch: Batch) -> Value:
    if isinstance(subexpr, Col):
        return batch[subexpr.name]
    assert isinstance(subexpr, Lit)
    return constant(subexpr.value)[0]


def _evaluate_masked(
    needed: Mask, expr: Expr, batch: Batch, computed: dict[Expr, tuple[Mask, pa.Array]]
) -> _Evaluation:
    """Evaluates the expression on at least the rows in `needed`. Other rows may be null.

    `computed` holds the rows and the result of each call so far, so shared subexpressions are
    reused.
    """
    if not isinstance(expr, Call):
        return _leaf(expr, batch)
    if expr in computed:
        done_rows, result = computed[expr]
        if not (needed & ~done_rows).any():
            return result
        needed = needed | done_rows
    first, *later = expr.arguments
    arguments = [(yield _evaluate_masked(needed, first, batch, computed))]
    argument_masks = [needed] * len(later)
    if needed_rows := expr.definition.needed_rows:
        argument_masks = needed_rows(values.as_array(arguments[0], batch.rows))
    for argument, argument_mask in zip(later, argument_masks, strict=True):
        arguments.append(
            (yield _evaluate_masked(needed & argument_mask, argument, batch, computed))
        )
    rows = _row_numbers(needed)
    selected = [a if values.is_constant(a) else columns.take(a, rows) for a in arguments]
    result_rows = np.full(batch.rows, columns.NO_ROW, np.uint32)
    result_rows[rows] = np.arange(len(rows))
    computed[expr] = needed, columns.take(_call(expr, selected, len(rows)), result_rows)
    return computed[expr][1]


def _call(call: Call, arguments: list[Value], rows: int) -> pa.Array:
    """Calls a function's kernel, after handling null-typed and constant arguments."""
    function = call.definition
    if function.nulls is Nulls.PROPAGATE and any(pa.types.is_null(x.type) for x in arguments):
        return pa.nulls(rows, call_type(call, arguments))
    if all(map(values.is_constant, arguments)):
        arguments[0] = values.as_array(arguments[0], rows)
    return invoke(function.kernel, call, arguments)
