"""A column of any Arrow type passes through windows and as-of merges, or is refused by name."""

import contextlib
from collections import Counter

import arrow_types
import numpy as np
import pyarrow as pa
from arrow_types import NULL, as_stored, exact_values

import mrgraph as mr
from harness import on_ranks
from mrgraph import col

ROWS = 8
RANK_COUNTS = (1, 1, 1, 1, 1, 1, 3)


@contextlib.contextmanager
def possible_refusal():
    try:
        yield
    except (TypeError, mr.TaskError) as error:
        if "subject" not in str(error) and "cannot be a key" not in str(error):
            raise


def check_type(column):
    values, type, subject = exact_values(column), as_stored(column.type), col("subject")
    table = mr.from_table({"id": np.arange(ROWS), "g": np.arange(ROWS) % 2, "subject": column})
    later = table.select("subject", id=col("id") + 1)
    merged = table.merge_asof(later, "id").assign(
        ahead=subject.shift(-1).over("g"), behind=subject.shift(3).over(order_by="id")
    )
    result = merged.compute()
    assert result.schema == merged.schema
    assert result.schema.types[2:] == [type] * 4
    assert list(map(exact_values, result.columns[2:])) == [
        values,
        [NULL, *values[:-1]],
        [*values[2:], NULL, NULL],
        [NULL] * 3 + values[:-3],
    ]
    with possible_refusal():
        keyed = table.select(n=mr.row_number().over("subject"), size=mr.count().over("subject"))
        assert keyed.compute().to_pydict() == {
            "n": [values[: row + 1].count(value) for row, value in enumerate(values)],
            "size": [Counter(values)[value] for value in values],
        }
    for keys in ({"on": "subject"}, {"on": "id", "by": "subject"}):
        with possible_refusal():
            found = table.merge_asof(table, **keys, direction="nearest").compute()["g_right"]
            assert found.is_null().to_pylist() == [value == NULL for value in values]
    for window in (subject.cum_sum(), subject.rolling_mean(2)):
        with possible_refusal():
            summed = table.select(x=window)
            assert summed.compute().schema == summed.schema


@on_ranks(1, 3)
def test_any_type_comes_back_unchanged_or_is_refused_by_name():
    random = np.random.default_rng(0)
    nested = [arrow_types.wrapped(random, wrapper, 1) for wrapper in arrow_types.WRAPPERS]
    for number, type in enumerate([*arrow_types.SIMPLE_TYPES, *nested]):
        column = arrow_types.draw(random, type, ROWS, 0.3)
        if RANK_COUNTS[number % len(RANK_COUNTS)] == mr.size():
            with mr.Context(memory="2KB" if number % 9 == 0 else "1GB"):
                check_type(pa.chunked_array([column]))
