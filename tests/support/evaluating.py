"""Evaluates expressions on single batches, with mrgraph and with Polars."""

import pyarrow as pa

import mrgraph as mr
from mrgraph.data.batch import Batch
from mrgraph.ir.expr_analysis import type_of
from mrgraph.runtime.algorithms.evaluation import evaluate


def evaluated(expr, **columns):
    """Evaluates on slices of longer arrays, and checks the result and its stated type."""
    arrays = {name: v if isinstance(v, pa.Array) else pa.array(v) for name, v in columns.items()}
    batch = Batch({name: pa.concat_arrays([v[-1:], v, v[:1]])[1:-1] for name, v in arrays.items()})
    result = evaluate(expr, batch)
    result.validate(full=True)
    assert result.type == type_of(expr, batch.schema) == evaluate(expr, batch.slice(0, 0)).type
    return result


def values_of(expr, **columns):
    return evaluated(expr, **columns).to_pylist()


def _comparable(array):
    """Returns values that are equal if their texts are, so that NaN equals NaN."""
    if pa.types.is_timestamp(array.type):
        array = array.view(pa.int64())
    return [repr(value) for value in array.to_pylist()]


def assert_like_polars(build, in_polars=None, **columns):
    """`build` makes the expression from a library's `col`."""
    import polars as pl

    result = evaluated(build(mr.col), **columns)
    frame = pl.from_arrow(pa.table(columns))
    expected = frame.select((in_polars or build)(pl.col)).to_series().to_arrow().cast(result.type)
    for row, pair in enumerate(zip(_comparable(result), _comparable(expected), strict=True)):
        assert pair[0] == pair[1], (build(mr.col), [column[row] for column in columns.values()])


def scalar_texts(scalars):
    """Returns what tells Arrow's scalars apart, even where Python cannot hold their values."""

    def text(scalar):
        return repr(scalar.value if isinstance(scalar, pa.TimestampScalar) else scalar)

    return [text(scalar) if scalar is not None and scalar.is_valid else None for scalar in scalars]
