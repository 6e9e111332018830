"""A column of any Arrow type passes through every verb and format unchanged, or is refused by name.

"Unchanged" allows only the differences that docs/types.md lists, which are `as_stored` and the
checks of the formats below. A refusal must name the column, and be one that is expected for its
type. Each type runs on one of the rank counts. Set MRGRAPH_TYPE_SEED to try other types.
"""

import json
import os
from collections import Counter

import arrow_types
import numpy as np
import pyarrow as pa
from arrow_types import NAN, NULL, as_stored, exact_values, types_within

import mrgraph as mr
from harness import on_ranks

SEED = int(os.environ.get("MRGRAPH_TYPE_SEED", "0"))
# The types take these rank counts in turn. One rank is the cheapest.
RANK_COUNTS = (1, 2, 1, 3)
NAME = "subject"
TYPES = pa.types


class Case:
    """A Table with the column under test, a unique `id`, and a few values of `group`."""

    def __init__(self, random, type, folder):
        rows, nulls = int(random.choice([2, 9, 14, 14])), random.choice([0, 0.3, 0.3])
        first = int(random.integers(rows))
        chunks = [arrow_types.draw(random, type, n, nulls) for n in (first, 0, rows - first)]
        self.column, self.type = pa.chunked_array(chunks), as_stored(type)
        self.values, self.ids = exact_values(self.column), list(range(rows))
        self.data = pa.table({"id": self.ids, "group": np.arange(rows) % 3, NAME: self.column})
        self.table, self.folder = mr.from_table(self.data), folder

    def has(self, *tests):
        return any(test(type) for type in types_within(self.type) for test in tests)

    def check(self, table, ids=None, *, same_type=True):
        """Checks that the rows are those with the given ids, in any order."""
        found = table.compute()
        ids_found = found["id"].to_pylist()
        assert sorted(ids_found) == sorted(self.ids if ids is None else ids)
        assert exact_values(found[NAME]) == [self.values[id] for id in ids_found]
        if same_type:
            assert found[NAME].type == self.type
            assert table.schema is None or table.schema.field(NAME).type == self.type
        return ids_found

    def check_without_order(self, column):
        """Checks a column whose type was declared, and so has no list of ordered categories."""
        if self.has(TYPES.is_dictionary):
            assert column.to_pylist() == self.column.to_pylist()
        else:
            assert (column.type, exact_values(column)) == (self.type, self.values)


def as_payload(case):
    table, ids = case.table, case.ids
    case.check(table)
    assert table.take(1)[NAME].type == case.type
    case.check(table.filter(mr.col("group") == 1), ids[1::3])
    case.check(table.filter(mr.col("id") < 0).sort("id"), [])
    case.check(table.rename({NAME: "other"}).assign(**{NAME: mr.col("other")}).sample(1.0))
    assert case.check(table.sort("id", descending=True).repartition()) == ids[::-1]
    case.check(table.topk(2, "id"), ids[-2:])
    case.check(mr.concat([table, table.repartition("group").persist()]), ids * 2)
    present = [value != NULL for value in case.values]
    case.check(table.filter(~mr.col(NAME).is_null()), np.flatnonzero(present))
    assert table.aggregate(n=mr.count(NAME)).compute() == {"n": sum(present)}


def in_merges(case):
    others = mr.from_table({"id": [1, 99]})
    for strategy in ("hash", "sort", "broadcast"):
        found = others.merge(case.table, "id", "left", strategy=strategy).sort("id").compute()
        assert exact_values(found[NAME]) == [case.values[1], NULL]
        assert found[NAME].type == case.type


def from_each_rank(case):
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    share = case.data if world.rank == world.size - 1 else case.data.slice(0, 0)
    case.check(mr.from_local_table(share).repartition())


def spilled(case):
    with mr.Context(memory="1KB"):
        case.check(case.table.sort("group").persist())


def in_arrow_batches(case):
    case.check(case.table.map_batches(lambda batch: batch[:], format="arrow").sort("id"))
    schema = case.table.schema
    case.check(case.table.reduce("group", lambda group: group, format="arrow", schema=schema))


def in_numpy_batches(case):
    def odd_rows_backwards(batch):
        return {name: values[batch["id"] % 2 == 1][::-1] for name, values in batch.items()}

    case.check(case.table.map_batches(lambda batch: batch))
    case.check(case.table.map_batches(odd_rows_backwards), case.ids[1::2])
    case.check(case.table.reduce("group", odd_rows_backwards), case.ids[1::2])


def numpy_refuses(case):
    has_nulls = str(NULL) in str(case.values)
    return case.has(is_nanosecond_time) or (
        has_nulls and case.has(TYPES.is_integer, TYPES.is_fixed_size_list)
    )


def is_nanosecond_time(type):
    return type == pa.time64("ns")


def as_key(case):
    table, values = case.table, case.values
    found = case.check(table.sort([NAME, "id"]))
    if case.has(TYPES.is_union):  # The members of a union have no common order in Python.
        return
    by_value = sorted(case.ids, key=values.__getitem__)
    assert found == by_value
    assert case.check(table.topk(3, [NAME, "id"], descending=False), by_value[:3]) == by_value[:3]
    case.check(table.repartition(NAME))
    counts = table.combine(NAME, n=mr.count()).compute()
    assert counts[NAME].type == case.type
    assert Counter(values) == dict(
        zip(exact_values(counts[NAME]), counts["n"].to_pylist(), strict=True)
    )
    assert table.select(NAME).distinct().count().compute() == len(set(values))
    assert table.aggregate(n=mr.nunique(NAME)).compute() == {"n": len(set(values) - {NULL})}
    case.check(table.reduce(NAME, lambda group: group, format="arrow"))
    pairs = [a for a in by_value for b in case.ids if values[a] == values[b] != NULL]
    for strategy in ("hash", "sort"):
        merged = table.sort(NAME).merge(table, NAME, strategy=strategy).sort(NAME)
        assert [values[id] for id in case.check(merged, pairs)] == [values[id] for id in pairs]


def key_refuses(case):
    return any(test(case.type) for test in (TYPES.is_union, TYPES.is_map, TYPES.is_interval))


def as_key_of_an_outer_merge(case):
    """No key matches, so each output key comes from one side or the other."""
    left = case.table.filter(mr.col("group") == 0)
    right = case.table.filter(mr.col("group") != 0)
    case.check(left.merge(right, [NAME, "id", "group"], "outer"))


def in_expressions(case):
    table, column = case.table, mr.col(NAME)
    chosen = table.assign(**{NAME: mr.where(mr.col("group") == 1, column, None)}).compute()[NAME]
    expected = [value if id % 3 == 1 else NULL for id, value in enumerate(case.values)]
    assert (chosen.type, exact_values(chosen)) == (case.type, expected)
    case.check(table.assign(**{NAME: column.fill_null(column)}))
    if not case.has(TYPES.is_nested, TYPES.is_interval, TYPES.is_decimal256):
        last, constant = case.values[-1], table.compute()[NAME][-1]
        known = [id for id in case.ids if {case.values[id], last}.isdisjoint((NULL, NAN))]
        equal = [id for id in known if case.values[id] == last]
        case.check(table.filter(column == constant), equal)
        case.check(table.filter(column.isin([constant])), equal)
        case.check(table.filter(column < constant), [n for n in known if case.values[n] < last])


def expressions_refuse(case):
    return case.has(lambda type: isinstance(type, pa.BaseExtensionType))


def in_extremes(case):
    found = case.table.combine("group", low=mr.min(NAME), high=mr.max(NAME)).sort("group").compute()
    groups = [[v for v in case.values[n::3] if v != NULL] or [NULL] for n in range(len(found))]
    assert found["low"].type == found["high"].type == case.type
    if not TYPES.is_fixed_size_list(case.type):  # Vectors are compared element by element.
        assert exact_values(found["low"]) == list(map(min, groups))
        assert exact_values(found["high"]) == list(map(max, groups))


def extremes_refuse(case):
    type = case.type
    is_extension = isinstance(type, pa.BaseExtensionType)
    return is_extension or case.has(TYPES.is_nested, TYPES.is_interval, TYPES.is_decimal256)


def through_a_bag(case):
    """A Bag has values and no types, so `to_table` is told them."""
    bag = case.table.to_bag().repartition(lambda row: row.id)
    found = bag.to_table(schema=case.table.schema).sort("id").compute()[NAME]
    case.check_without_order(found)


def through_a_bag_with_no_schema(case):
    """The types are inferred, so only the values stay the same."""
    found = case.table.to_bag().to_table("id", "group", NAME).sort("id").compute()[NAME]
    assert exact_values(found) == case.values or case.has(TYPES.is_dictionary, TYPES.is_union)


def inference_refuses(case):
    return bag_refuses(case) or case.has(TYPES.is_uint64, TYPES.is_map, lambda t: t == pa.uuid())


def bag_refuses(case):
    return case.has(is_nanosecond_time, TYPES.is_union)


def in_a_checkpoint(case):
    stored = case.table.checkpoint(case.folder / "checkpoint", overwrite=True)
    case.check(stored.sort("id"), same_type=not case.has(is_unregistered))


def is_unregistered(type):
    """Arrow's files keep only the storage of an extension type that is not registered."""
    return isinstance(type, arrow_types.Label)


def in_parquet(case):
    case.table.to_parquet(case.folder / "parquet", overwrite=True)
    stored = mr.read_parquet(case.folder / "parquet")
    case.check(stored.sort("id"), same_type=not case.has(is_unregistered))


def parquet_refuses(case):
    return case.has(TYPES.is_union, TYPES.is_interval)


def in_one_parquet_file(case):
    case.table.to_parquet(case.folder / "one.parquet", single_file=True, overwrite=True)
    stored = mr.read_parquet(case.folder / "one.parquet")
    assert case.check(stored, same_type=not case.has(is_unregistered)) == case.ids


def as_partition_key(case):
    case.table.to_parquet(case.folder / "partitions", partition_by=NAME, overwrite=True)
    case.check(mr.read_parquet(case.folder / "partitions"), same_type=not case.has(is_unregistered))


def partitioning_refuses(case):
    is_binary = any("binary" in str(type) for type in types_within(case.type))
    return is_binary or case.has(TYPES.is_nested, TYPES.is_interval)


def in_csv(case):
    """CSV has no types, so the reader is told them."""
    case.table.to_csv(case.folder / "csv", overwrite=True)
    stored = mr.read_csv(case.folder / "csv", types=case.table.schema)
    case.check_without_order(stored.sort("id").compute()[NAME])


def csv_refuses(case):
    is_binary = any("binary" in str(type) for type in types_within(case.type))
    return is_binary or case.has(TYPES.is_nested, TYPES.is_interval, TYPES.is_decimal256)


def in_json(case):
    """JSON has no types, so the values are compared as JSON, with times as ISO text."""
    case.table.to_bag().to_json(case.folder / "json", overwrite=True)
    found = [record[NAME] for record in mr.read_json(case.folder / "json").compute()]
    expected = json.dumps(case.column.to_pylist(), default=lambda time: time.isoformat())
    assert json.dumps(found) == expected


def json_refuses(case):
    is_binary = any("binary" in str(type) for type in types_within(case.type))
    return is_binary or case.has(TYPES.is_decimal, TYPES.is_duration, is_nanosecond_time)


def never(case):
    return False


# Each check, with the test of whether it may refuse a column.
CHECKS = {
    as_payload: never,
    in_merges: never,
    from_each_rank: never,
    spilled: never,
    in_arrow_batches: never,
    in_numpy_batches: numpy_refuses,
    as_key: key_refuses,
    as_key_of_an_outer_merge: key_refuses,
    in_expressions: expressions_refuse,
    in_extremes: extremes_refuse,
    through_a_bag: bag_refuses,
    through_a_bag_with_no_schema: inference_refuses,
    in_a_checkpoint: never,
    in_parquet: parquet_refuses,
    in_one_parquet_file: parquet_refuses,
    as_partition_key: partitioning_refuses,
    in_csv: csv_refuses,
    in_json: json_refuses,
}


def run_check(check, case):
    try:
        check(case)
    except (mr.TaskError, TypeError, ValueError) as error:
        cause = error.__cause__ if isinstance(error, mr.TaskError) else error
        is_clear = isinstance(cause, TypeError | ValueError) and NAME in str(cause)
        if not (is_clear and CHECKS[check](case)):
            raise


def drawn_types(random):
    """Returns every simple type, and every kind of nesting around random types."""
    depths = random.permutation(np.arange(len(arrow_types.WRAPPERS)) % 3 + 1)
    pairs = zip(arrow_types.WRAPPERS, depths, strict=True)
    return [*arrow_types.SIMPLE_TYPES, *(arrow_types.wrapped(random, *pair) for pair in pairs)]


@on_ranks(1, 2, 3)
def test_any_type_comes_back_unchanged_or_is_refused_by_name(tmp_path):
    for number, type in enumerate(drawn_types(np.random.default_rng(SEED))):
        if RANK_COUNTS[(SEED + number) % len(RANK_COUNTS)] != mr.size():
            continue
        # Little memory makes batches of one or two rows.
        memory = "2KB" if (SEED + number) % 5 == 0 else "1GB"
        with mr.Context(memory=memory, buffer=256, block=64):
            for check in CHECKS:
                case = Case(np.random.default_rng([SEED, number]), type, tmp_path)
                try:
                    run_check(check, case)
                except Exception as error:
                    error.add_note(f"{check.__name__}, seed {SEED}, column {number}: {type}")
                    raise
