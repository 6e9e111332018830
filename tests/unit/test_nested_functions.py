"""Tests indexing, the functions of `expr.list`, and the batches that `explode` makes."""

import math
from decimal import Decimal as D

import numpy as np
import pyarrow as pa
import pytest
from arrow_types import SIMPLE_TYPES, WRAPPERS, draw
from evaluating import assert_like_polars, evaluated, scalar_texts, values_of

import mrgraph as mr
from mrgraph.data.batch import BATCH_ROWS, Batch
from mrgraph.data.columns import readable
from mrgraph.data.decoding import decoded
from mrgraph.runtime.algorithms.evaluation import evaluate
from mrgraph.runtime.algorithms.reshaping import exploded

v = mr.col("v")
LAYOUTS = WRAPPERS[:5]


def explode(batch, max_bytes, **options):
    step = mr.from_table({"v": [[1]]}).explode("v", **options)._node.steps[0]
    return list(exploded(step, batch, max_bytes))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_elements_and_fields_of_any_type(layout):
    random = np.random.default_rng(0)
    for type in [*SIMPLE_TYPES, *(wrap(pa.string()) for wrap in WRAPPERS)]:
        column = decoded(draw(random, layout(type), 12, 0.2))
        rows = [scalar_texts(readable(row.values)) if row.is_valid else None for row in column]
        other = decoded(draw(random, type, 12, 0.2))
        batch = Batch({"v": column, "i": pa.array([0, -1, -2, 1, 2, None] * 2), "other": other})
        expected = [
            row[i] if row and i is not None and -len(row) <= i < len(row) else None
            for row, i in zip(rows, batch["i"].to_pylist(), strict=True)
        ]
        assert scalar_texts(evaluate(v[mr.col("i")], batch)) == expected, type
        assert evaluate(v.list.len(), batch).to_pylist() == [
            None if r is None else len(r) for r in rows
        ]
        flat = [text for piece in explode(batch, 100) for text in scalar_texts(piece["v"])]
        assert flat == [x for row in rows for x in ([None] if row is None else row)], type
        structs = decoded(draw(random, pa.struct({"a": type}), 12, 0.2))
        fields = scalar_texts(row["a"] if row.is_valid else None for row in readable(structs))
        assert scalar_texts(readable(evaluate(v["a"], Batch({"v": structs})))) == fields, type


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reductions_match_python(layout):
    random = np.random.default_rng(1)
    types = [
        pa.bool_(),
        pa.int8(),
        pa.uint32(),
        pa.float32(),
        pa.decimal64(16, 2),
        pa.duration("s"),
    ]
    for type in [*types, pa.string(), pa.binary(3), pa.date32(), pa.timestamp("ms", "+05:30")]:
        column = draw(random, layout(type), 60, 0.2)
        rows = [row and [x for x in row if x is not None] for row in column.to_pylist()]
        ordered = [sorted(row or [], key=lambda x: (x != x, x)) or [None] for row in rows]
        assert repr(values_of(v.list.min(), v=column)) == repr([row[0] for row in ordered])
        assert repr(values_of(v.list.max(), v=column)) == repr([row[-1] for row in ordered])
        if type in types[:-1]:
            sums = [None if row is None else sum(row) for row in rows]
            means = [float(sum(row) / len(row)) if row else None for row in rows]
            assert values_of(v.list.sum(), v=column) == pytest.approx(sums, nan_ok=True)
            assert values_of(v.list.mean(), v=column) == pytest.approx(means, nan_ok=True)


def test_lists_match_polars():
    column = [[1.5, None, -2.0], [], None, [None], [math.inf, 4.0]]
    for name in ("len", "sum", "mean", "min", "max"):
        assert_like_polars(lambda col, name=name: getattr(col("v").list, name)(), v=column)


def test_hidden_elements_exact_sums_and_categories():
    hidden = pa.ListArray.from_arrays(
        [0, 1, 3, 4], [1, 2**62, 2**62, 4], mask=pa.array([False, True, False])
    )
    reversed_view = pa.ListViewArray.from_arrays([2, 0, 0], [1, 3, 0], [1, 2, 3])
    assert evaluate(v.list.sum(), Batch({"v": hidden})).to_pylist() == [1, None, 4]
    assert evaluate(v.list.sum(), Batch({"v": reversed_view})).to_pylist() == [3, 6, 0]
    assert values_of(v.list.sum(), v=[[2**62] * 3 + [-(2**63)], [-5], None]) == [2**62, -5, None]
    for too_much in (
        [[2**62] * 2],
        pa.array([[D(9 * 10**37)] * 4], pa.list_(pa.decimal128(38, 0))),
    ):
        with pytest.raises(OverflowError):
            evaluated(v.list.sum(), v=too_much)
    risks = pa.DictionaryArray.from_arrays([2, 0, 1], ["low", "mid", "high"], ordered=True)
    column = decoded(pa.ListArray.from_arrays([0, 3], risks))
    assert (
        values_of(v.list.max(), v=column) == values_of(np.maximum(v[0], v[1]), v=column) == ["high"]
    )
    assert values_of(v[0].clip(upper_bound="mid"), v=column) == ["mid"]
    with pytest.raises(TypeError, match="only 2 elements"):
        evaluated(v[2], v=pa.array([[1, 2]], pa.list_(pa.int64(), 2)))


def test_exploded_batches_are_bounded():
    lists = pa.array([[0], [1] * 150_000, [], [2] * 300, [0]])
    notes = pa.array([{"note": [text]} for text in ("", "a", "b", "c" * 100_000, "")])
    pieces = explode(Batch({"v": lists, "notes": notes}), 1 << 22)
    assert sum(piece.rows for piece in pieces) == 150_302 and len(pieces) < 15
    assert all(piece.rows <= BATCH_ROWS and piece.nbytes < 1.1 * (1 << 22) for piece in pieces)
