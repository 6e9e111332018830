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

# An evaluation yields the evaluations that it waits for, so nesting takes no Python stack.
_Evaluation: TypeAlias = Generator["_Evaluation", pa.Array, pa.Array]


def evaluate(expr: Expr, batch: Batch) -> pa.Array:
    """The expression's value for each row."""
    try:
        return _on_all_rows(expr, batch)
    except (ArithmeticError, ValueError):
        if not any(_short_circuits(part) for part in post_order([expr])):
            raise
    return _run(_only_on(np.ones(batch.rows, bool), expr, batch, {}))


def matching_rows(expr: Expr, batch: Batch) -> Rows:
    """The rows where a condition is true, and so not null."""
    return _row_numbers(values.true_rows(evaluate(expr, batch)))


def filtered(expr: Expr, batch: Batch) -> Batch:
    kept = values.true_rows(evaluate(expr, batch))
    return batch if kept.all() else batch.take(_row_numbers(kept))


def _row_numbers(flags: Mask) -> Rows:
    return np.flatnonzero(flags).astype(np.uint32)


def _short_circuits(part: Expr) -> bool:
    return isinstance(part, Call) and part.definition.needed_rows is not None


def _run(evaluation: _Evaluation) -> pa.Array:
    waiting, result = [evaluation], None
    while waiting:
        try:
            waiting.append(waiting[-1].send(result))
            result = None
        except StopIteration as finished:
            waiting.pop()
            result = finished.value
    return result


def _on_all_rows(expr: Expr, batch: Batch) -> pa.Array:
    known: dict[Expr, Value] = {}
    uses = count_uses([expr])
    for part in list(uses):
        if not isinstance(part, Call):
            known[part] = _leaf(part, batch)
            continue
        known[part] = _call(part, [known[argument] for argument in part.arguments], batch.rows)
        for argument in part.arguments:
            uses[argument] -= 1
            if not uses[argument]:
                del known[argument]
    return values.as_array(known[expr], batch.rows)


def _leaf(part: Expr, batch: Batch) -> Value:
    if isinstance(part, Col):
        return batch[part.name]
    assert isinstance(part, Lit)
    return constant(part.value)[0]


def _only_on(
    needed: Mask, expr: Expr, batch: Batch, known: dict[Expr, tuple[Mask, pa.Array]]
) -> _Evaluation:
    """The expression on at least the needed rows. `known` has the rows done of shared parts."""
    if not isinstance(expr, Call):
        return _leaf(expr, batch)
    if expr in known:
        done, result = known[expr]
        if not (needed & ~done).any():
            return result
        needed = needed | done
    first, *later = expr.arguments
    arguments = [(yield _only_on(needed, first, batch, known))]
    needs = [needed] * len(later)
    if needed_rows := expr.definition.needed_rows:
        needs = needed_rows(values.as_array(arguments[0], batch.rows))
    for argument, need in zip(later, needs, strict=True):
        arguments.append((yield _only_on(needed & need, argument, batch, known)))
    rows = _row_numbers(needed)
    taken = [a if values.is_constant(a) else columns.take(a, rows) for a in arguments]
    places = np.full(batch.rows, columns.NO_ROW, np.uint32)
    places[rows] = np.arange(len(rows))
    known[expr] = needed, columns.take(_call(expr, taken, len(rows)), places)
    return known[expr][1]


def _call(call: Call, arguments: list[Value], rows: int) -> pa.Array:
    function = call.definition
    if function.nulls is Nulls.PROPAGATE and any(pa.types.is_null(x.type) for x in arguments):
        return pa.nulls(rows, call_type(call, arguments))
    if all(map(values.is_constant, arguments)):
        arguments[0] = values.as_array(arguments[0], rows)
    return invoke(function.kernel, call, arguments)
