"""Tests that the declared type of an expression is the type that its kernel returns."""

import random

import numpy as np
import pyarrow as pa
import pytest
from typed_columns import CALLS, COLUMNS, random_call

import mrgraph as mr
from mrgraph.data.batch import Batch
from mrgraph.functions.function import Nulls
from mrgraph.ir.expr import FUNCTIONS
from mrgraph.ir.expr_analysis import can_raise, type_of
from mrgraph.runtime.algorithms.evaluation import evaluate

BATCH = Batch(COLUMNS)


def outcome(action):
    """Returns what the action returns, or the class of the error that it raises."""
    try:
        return action()
    except (TypeError, ValueError, ArithmeticError) as error:
        return type(error)


def check_expression(expr):
    """Checks the expression's type and null rule. Returns whether it evaluated without an error."""
    stated = outcome(lambda: type_of(expr, BATCH.schema))
    result = outcome(lambda: evaluate(expr, BATCH))
    if isinstance(stated, type):
        assert isinstance(result, type), expr
        return False
    assert evaluate(expr, BATCH.slice(0, 0)).type == stated, expr
    if isinstance(result, type):
        assert result is not TypeError, expr  # The types are valid, so the values are at fault.
        assert can_raise(expr, lambda: BATCH.schema), expr
        return False
    assert result.type == stated, expr
    result.validate(full=True)
    if expr.definition.nulls is Nulls.NEVER:
        assert not result.null_count, expr
    elif expr.definition.nulls is Nulls.PROPAGATE:
        for argument in expr.arguments:
            values = zip(evaluate(argument, BATCH), result, strict=True)
            assert all(value.is_valid or not out.is_valid for value, out in values), expr
    return True


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_follows_its_typing_rule_and_its_null_rule(name):
    rng = random.Random(name)
    assert sum(check_expression(random_call(rng, name)) for _ in range(150)) >= 5


def test_nested_expressions_have_the_types_that_they_state():
    rng = random.Random(0)
    calls = (random_call(rng, rng.choice(list(CALLS)), depth=3) for _ in range(1500))
    assert sum(map(check_expression, calls)) >= 100


def test_an_unsupported_type_is_refused_when_the_graph_is_built():
    table = mr.from_table({"n": [1], "s": ["a"], "t": pa.array([0], pa.timestamp("s"))})
    for mistake, words in [
        (lambda: table.select(x=mr.col("n") + mr.col("s")), "n \\+ s on int64 and string"),
        (lambda: table.filter(mr.col("n")), "must be true or false"),
        (lambda: table.merge(table, left_on="n", right_on="s"), "cannot be compared"),
        (lambda: table.merge(table, "t", within=1), "timedelta"),
        (lambda: table.merge(table, "n", where=mr.col("s")), "must be true or false"),
        (lambda: table.aggregate(a=mr.Aggregate("n", len, max), b=mr.sum("s")), "sum\\(s\\)"),
    ]:
        with pytest.raises(TypeError, match=words):
            mistake()


def test_a_type_error_names_the_columns_and_the_line():
    table = mr.from_table({"n": [1], "s": ["a"], "v": [[1.5]]})
    n, s, v = map(mr.col, "nsv")
    for mistake, columns in [
        (lambda: table.select(x=(n * 2 + 1) + s), "column 'n' is int64, column 's' is string"),
        (lambda: table.assign(x=n + np.sqrt(s)), "; column 's' is string"),
        (lambda: table.filter(n + 1), "column 'n' is int64"),
        (lambda: table.filter(v[0].dt.year() > 1), "column 'v' is list<item: double>"),
        (lambda: table.select(x=n.str.len_chars()), "column 'n' is int64"),
        (lambda: table.select(x=s["a"]), "column 's' is string"),
        (lambda: table.merge(table, "n", where=s), "column 's' is string"),
        (lambda: table.explode("s"), "column 's' is string"),
    ]:
        with pytest.raises(TypeError) as raised:
            mistake()
        assert columns in str(raised.value)
        assert f"{__file__}:{mistake.__code__.co_firstlineno})" in str(raised.value)
