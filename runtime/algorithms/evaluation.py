"""Evaluates an expression on a batch, by calling each function's kernel on whole columns.

A row may raise only in a part of the expression that the row needs: the branch of `where` that it
takes, or the right side of `&` or `|` when the left side does not decide the result. Computing
every part on every row is faster, so that is tried first. Only if it raises is the expression
evaluated again, with each part limited to the rows that need it.

A function of a single dictionary column is computed once for each entry of the dictionary.
"""

import contextlib
from collections.abc import Generator
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from mrgraph.data import columns, encoded
from mrgraph.data.batch import Batch
from mrgraph.functions import values
from mrgraph.functions.bound_kernels import BoundKernel, Flags, bind
from mrgraph.functions.constants import constant
from mrgraph.functions.function import Nulls
from mrgraph.functions.values import Mask, Value
from mrgraph.ir.expr import Call, Col, Expr, Lit
from mrgraph.ir.expr_analysis import call_type, check_predicate, invoke, type_of
from mrgraph.ir.node import count_uses

# An evaluation is a generator. It yields each nested evaluation and is sent its result, so a deep
# expression does not use Python's stack.
_Evaluation: TypeAlias = Generator["_Evaluation", pa.Array, pa.Array]


class Evaluator:
    """An expression, prepared for evaluation on many batches."""

    def __init__(self, expr: Expr) -> None:
        self._expr, self._uses = expr, count_uses([expr])
        self._constants: dict[Expr, Value] = {
            part: constant(part.value)[0] for part in self._uses if isinstance(part, Lit)
        }
        self._columns = [part for part in self._uses if isinstance(part, Col)]
        # Each call comes with the results that it is the last to use.
        self._calls: list[tuple[Call, list[Expr]]] = []
        uses = dict(self._uses)
        for call in (part for part in self._uses if isinstance(part, Call)):
            for argument in call.arguments:
                uses[argument] -= 1
            self._calls.append((call, [a for a in dict.fromkeys(call.arguments) if not uses[a]]))
        # The kernel for each call, if any, and the types of the columns that they are bound to.
        self._kernels: dict[Call, BoundKernel | None] = {}
        self._types: list[pa.DataType] = []
        # Whether bound kernels did all the work on the latest batch.
        self.was_fast = False

    def __call__(self, batch: Batch) -> pa.Array:
        """Returns the expression's value for each row of the batch. It may be encoded."""
        return _unflagged(self._evaluate(batch))

    def true_rows(self, batch: Batch) -> Mask:
        """Returns the rows for which a condition is true, and not false or null."""
        result = self._evaluate(batch)
        if isinstance(result, Flags):
            return result.mask
        if result.type != pa.bool_():
            check_predicate(self._expr, batch.plain().schema)
        return values.true_rows(result)

    def _evaluate(self, batch: Batch) -> Any:
        try:
            return self._evaluate_all_rows(batch)
        except TypeError:
            type_of(self._expr, batch.plain().schema)  # This also names the columns in its error.
            raise
        except (ArithmeticError, ValueError):
            if not any(map(_short_circuits, self._uses)):
                raise
        return _run(_evaluate_masked(np.ones(batch.rows, bool), self._expr, batch, {}))

    def _evaluate_all_rows(self, batch: Batch) -> Any:
        """Computes every subexpression on every row, and frees each result after its last use."""
        computed: dict[Expr, Any] = dict(self._constants)
        for column in self._columns:
            computed[column] = batch[column.name]
        if (types := [computed[column].type for column in self._columns]) != self._types:
            self._types, self._kernels = types, {}
        self.was_fast = True
        for call, last_used in self._calls:
            arguments = [computed[argument] for argument in call.arguments]
            if call not in self._kernels:
                self._kernels[call] = _bind(call, arguments)
            kernel = self._kernels[call]
            if kernel is None or (result := kernel(arguments, batch.rows)) is None:
                self.was_fast = False
                result = _call(call, list(map(_unflagged, arguments)), batch.rows)
            computed[call] = result
            del arguments, result
            for part in last_used:
                del computed[part]
        return values.as_array(computed[self._expr], batch.rows)


def _bind(call: Call, arguments: list[Any]) -> BoundKernel | None:
    operands = [x if values.is_constant(x) else values.column_of(x.type) for x in arguments]
    return bind(call.function, operands, lambda: call_type(call, operands))


def _unflagged(value: Any) -> Value:
    return values.from_numpy(value.mask) if isinstance(value, Flags) else value


def evaluate(expr: Expr, batch: Batch) -> pa.Array:
    """Returns the expression's plain value for each row of the batch."""
    return encoded.plain(Evaluator(expr)(batch))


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


def _leaf(subexpr: Expr, batch: Batch) -> Value:
    if isinstance(subexpr, Col):
        return encoded.plain(batch[subexpr.name])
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
    rows = columns.rows_where(needed)
    selected = [a if values.is_constant(a) else columns.take(a, rows) for a in arguments]
    result_rows = np.full(batch.rows, columns.NO_ROW, np.uint32)
    result_rows[rows] = np.arange(len(rows))
    computed[expr] = needed, columns.take(_call(expr, selected, len(rows)), result_rows)
    return computed[expr][1]


def _call(call: Call, arguments: list[Value], rows: int) -> pa.Array:
    """Calls a function's kernel, after handling null-typed and constant arguments."""
    function = call.definition
    if any(map(encoded.is_dictionary, arguments)):
        # An entry that raises may belong to no row, so only the rows themselves can tell.
        with contextlib.suppress(ArithmeticError, ValueError):
            if (result := _call_on_dictionary(call, arguments, rows)) is not None:
                return result
    arguments = list(map(encoded.plain, arguments))
    if function.nulls is Nulls.PROPAGATE and any(pa.types.is_null(x.type) for x in arguments):
        return pa.nulls(rows, call_type(call, arguments))
    if all(map(values.is_constant, arguments)):
        arguments[0] = values.as_array(arguments[0], rows)
    return invoke(function.kernel, call, arguments)


def _call_on_dictionary(call: Call, arguments: list[Value], rows: int) -> pa.Array | None:
    """Calls a function on the entries of a dictionary, or returns None if that would not do."""
    column, *other_columns = (x for x in arguments if not values.is_constant(x))
    if other_columns or len(entries := column.dictionary) >= rows:
        return None
    if column.null_count and call.definition.nulls is not Nulls.PROPAGATE:
        return None
    results = _call(call, [entries if x is column else x for x in arguments], len(entries))
    if results.type == entries.type and not results.null_count:
        return pa.DictionaryArray.from_arrays(column.indices, results, safe=False)
    return encoded.looked_up(results, column)
