"""Random columns, and Tables whose rows are spread unevenly over the ranks."""

import math

import pyarrow as pa

import mrgraph as mr

TINY = {"memory": "64KB", "buffer": "4KB"}


def random_column(r, rows, type, draw):
    nulls = r.choice([0, 0.1])
    return pa.array([None if r.random() < nulls else draw() for _ in range(rows)], type)


def spread(r, data, is_typed=True):
    """Returns the rows in order, with none on some ranks. `r` must be the same on all ranks.

    Unless `is_typed`, the Table's columns are known only at run time.
    """
    cuts = [
        r.choice([0, len(data), *r.choices(range(len(data) + 1), k=4)])
        for _ in range(mr.size() - 1)
    ]
    start, stop = [0, *sorted(cuts), len(data)][mr.rank() : mr.rank() + 2]
    table = mr.from_local_table(data.slice(start, stop - start))
    return table if is_typed else table.map_batches(lambda batch: batch, format="arrow")


def assert_same_rows(result, expected):
    """Compares two Arrow tables by value, in order. Floats may round differently."""
    assert result.column_names == expected.column_names
    assert len(result) == len(expected)
    for name in expected.column_names:
        for row, (a, b) in enumerate(
            zip(result[name].to_pylist(), expected[name].to_pylist(), strict=True)
        ):
            if isinstance(a, float) and isinstance(b, float):
                assert math.isclose(a, b, abs_tol=1e-9) or (a != a and b != b), (name, row, a, b)
            else:
                assert a == b, (name, row, a, b)
