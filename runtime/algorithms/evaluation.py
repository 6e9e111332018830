"""Evaluating an expression on a batch.

A result's type depends only on the columns' types, so an empty batch reveals it, and raises any
TypeError. A row can only raise in a part of the expression that the row needs: a branch of `where`
that it takes, or the right side of `&` or `|` when the left leaves the answer open.
"""

from collections.abc import Generator
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.data.batch import Batch
from mrgraph.data.columns import Rows
from mrgraph.functions import values
from mrgraph.functions.conditional import FUNCTIONS
from mrgraph.functions.values import Mask, Value
from mrgraph.ir.expr import Call, Col, Expr, Lit
from mrgraph.ir.node import count_uses, post_order

__all__ = ["evaluate", "filtered", "matching_rows"]

# An evaluation yields the evaluations that it waits for, so nesting takes no Python stack.
_Evaluation: TypeAlias = Generator["_Evaluation", pa.Array, pa.Array]
_GUARDS = ("where", "&", "|")
# How Arrow says that a number does not fit its type.
_OVERFLOW_WORDS = ("overflow", "not in range", "does not fit")


def evaluate(expr: Expr, batch: Batch) -> pa.Array:
    """The expression's value for each row."""
    try:
        return _on_all_rows(expr, batch)
    except (ArithmeticError, ValueError):
        # Computing every part on every row is faster, but may raise where it must not.
        if not any(_is_guard(part) for part in post_order([expr])):
            raise
    return _run(_only_on(np.ones(batch.rows, bool), expr, batch, {}))


def matching_rows(expr: Expr, batch: Batch) -> Rows:
    """The rows where a condition is true, and so not null."""
    return _numbers(values.true_rows(evaluate(expr, batch)))


def filtered(expr: Expr, batch: Batch) -> Batch:
    kept = values.true_rows(evaluate(expr, batch))
    return batch if kept.all() else batch.take(_numbers(kept))


def _numbers(flags: Mask) -> Rows:
    return np.flatnonzero(flags).astype(np.uint32)


def _is_guard(part: Expr) -> bool:
    return isinstance(part, Call) and part.function in _GUARDS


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
    return values.constant(part.value)[0]


def _needed_rows(guard: Call, first: pa.Array) -> list[Mask]:
    """For each later argument, the rows whose result depends on it."""
    if guard.function == "where":
        chosen = values.true_rows(first)
        return [chosen, ~chosen]
    if not pa.types.is_boolean(first.type):
        return [np.ones(len(first), bool)]
    return [~values.true_rows(first if guard.function == "|" else FUNCTIONS["invert"](first))]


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
    if _is_guard(expr):
        needs = _needed_rows(expr, values.as_array(arguments[0], batch.rows))
    for argument, need in zip(later, needs, strict=True):
        arguments.append((yield _only_on(needed & need, argument, batch, known)))
    rows = _numbers(needed)
    taken = [a if values.is_constant(a) else columns.take(a, rows) for a in arguments]
    places = np.full(batch.rows, columns.NO_ROW, np.uint32)
    places[rows] = np.arange(len(rows))
    known[expr] = needed, columns.take(_call(expr, taken, len(rows)), places)
    return known[expr][1]


def _call(call: Call, arguments: list[Value], rows: int) -> pa.Array:
    if all(map(values.is_constant, arguments)):
        arguments[0] = values.as_array(arguments[0], rows)
    try:
        return FUNCTIONS[call.function](*arguments, *call.options)
    except (TypeError, NotImplementedError) as error:
        types = " and ".join(str(argument.type) for argument in arguments)
        reason = "the types do not suit it" if isinstance(error, pa.ArrowException) else error
        raise TypeError(f"cannot compute {call} on {types}: {reason}") from None
    except pa.ArrowInvalid as error:
        overflow = any(words in str(error) for words in _OVERFLOW_WORDS)
        raise (OverflowError if overflow else ValueError)(f"{error}, in {call}") from None
    except (ArithmeticError, ValueError) as error:
        raise type(error)(f"{error}, in {call}") from None
