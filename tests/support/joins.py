"""Helpers that compare merges with DuckDB's joins."""

from collections import Counter

import duckdb
import pyarrow as pa

import mrgraph as mr

KINDS = ("inner", "left", "right", "outer", "semi", "anti")
STRATEGIES = ("auto", "sort", "hash", "broadcast")
_SQL_KINDS = {"outer": "full"}
_database = duckdb.connect(config={"threads": 1})


def rows_of(table):
    """Returns the table's rows as a multiset, in which NaN equals NaN."""
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return Counter(tuple("NaN" if value != value else value for value in row) for row in rows)


def expected(left, right, how, condition, shared=()):
    """Returns the rows of `l HOW JOIN r ON condition`, with one column for each shared key."""
    selected = [f"l.{name}" for name in left.column_names]
    if how not in ("semi", "anti"):
        for name in shared:
            selected[left.column_names.index(name)] = f"coalesce(l.{name}, r.{name})"
        selected += [f"r.{name}" for name in right.column_names if name not in shared]
    _database.register("l", left)
    _database.register("r", right)
    kind = _SQL_KINDS.get(how, how)
    query = f"select {', '.join(selected)} from l {kind} join r on {condition}"
    return rows_of(pa.table(_database.sql(query)))


def unmeasured(table):
    """Returns a Table whose size the planner cannot know."""
    return mr.from_table(table).map_batches(lambda b: b, format="arrow", schema=table.schema)


def undeclared(table):
    """Returns a Table whose columns are unknown until the run. An empty rank never learns them."""
    return mr.from_table(table).map_batches(lambda batch: batch, format="arrow")


def check_all_kinds(left, right, condition, source=mr.from_table, shared=(), **options):
    sides = source(left), source(right)
    results = mr.compute(*(sides[0].merge(sides[1], how=how, **options) for how in KINDS))
    for how, result in zip(KINDS, results, strict=True):
        found, wanted = rows_of(result), expected(left, right, how, condition, shared)
        assert found == wanted, (how, options, list(found - wanted)[:5], list(wanted - found)[:5])
