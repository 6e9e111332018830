"""Tests random DAGs of Tables against DuckDB, to show that rewrites do not change results."""

import random
from collections import Counter
from typing import NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from random_runs import random_settings

import mrgraph as mr
from harness import on_ranks


class Case(NamedTuple):
    table: mr.Table
    sql: str


class Builder:
    """Builds random Tables and their SQL. All columns hold integers; no sources share a name."""

    def __init__(self, rng, folder):
        self.rng, self.folder, self.db, self.made = rng, folder, duckdb.connect(), 0
        self.db.sql("set threads = 1")

    def name(self):
        self.made += 1
        return f"c{self.made}"

    def random_columns(self, case, most):
        return self.rng.sample(
            case.table.columns, min(self.rng.randint(1, most), len(case.table.columns))
        )

    def source(self):
        rng, name = self.rng, self.name()
        rows = rng.choice([0, 3, 20, 20, 80])
        columns = [[rng.choice([None, *range(12)]) for _ in range(rows)] for _ in range(3)]
        columns[0].sort(key=lambda value: value or 0)
        data = pa.table({self.name(): pa.array(column, pa.int64()) for column in columns})
        self.db.register(name, data)
        if rng.random() < 0.5:
            return Case(mr.from_table(data), f"from {name}")
        path = self.folder / f"{name}.parquet"
        if mr.rank() == 0:
            self.folder.mkdir(exist_ok=True)
            pq.write_table(data, path, row_group_size=7)
        mr.from_sequence([]).compute()
        return Case(mr.read_parquet(path), f"from {name}")

    def filter(self, case, other):
        a, b = (self.rng.choice(case.table.columns) for _ in range(2))
        x, y, n = mr.col(a), mr.col(b), self.rng.randint(1, 10)
        condition, text = self.rng.choice(
            [
                (x < n, f"{a} < {n}"),
                (x.is_null() | (x >= n), f"{a} is null or {a} >= {n}"),
                ((x > 1) & (y != n), f"{a} > 1 and {b} != {n}"),
                (~x.isin([1, n]) & (x + y > 4), f"{a} not in (1, {n}) and {a} + {b} > 4"),
                (x <= y, f"{a} <= {b}"),
            ]
        )
        return Case(case.table.filter(condition), f"from ({case.sql}) where {text}")

    def project(self, case, other):
        kept, new = self.random_columns(case, 3), self.name()
        a, x, table = kept[0], mr.col(kept[0]), case.table
        table, text = self.rng.choice(
            [
                (table.select(*kept), ", ".join(kept)),
                (table.assign(**{new: x + 1}), f"*, {a} + 1 as {new}"),
                (table.assign(**{a: x.fill_null(3)}), f"* replace (coalesce({a}, 3) as {a})"),
                (table.rename({a: new}), f"* rename ({a} as {new})"),
                (table.select(**{new: x, a: 11 - x}), f"{a} as {new}, 11 - t.{a} as {a}"),
            ]
        )
        return Case(table, f"select {text} from ({case.sql}) t")

    def arrange(self, case, other):
        table, keys = case.table, self.random_columns(case, 2)
        same = [table.sort(keys), table.repartition(keys), table.repartition()]
        if self.rng.random() < 0.25:
            return Case(table.persist(), case.sql)
        return Case(self.rng.choice(same), case.sql)

    def concat(self, case, other):
        part = self.filter(case, other)
        return Case(mr.concat([case.table, part.table]), f"({case.sql}) union all ({part.sql})")

    def combine(self, case, other):
        if self.rng.random() < 0.3:
            return Case(case.table.distinct(), f"select distinct * from ({case.sql})")
        keys, (value,), n, top = (
            self.random_columns(case, 2),
            self.random_columns(case, 1),
            self.name(),
            self.name(),
        )
        table = case.table.combine(keys, **{n: mr.count(), top: mr.max(value)})
        listed = f"{', '.join(keys)}, count(*) as {n}, max({value}) as {top}"
        return Case(table, f"select {listed} from ({case.sql}) group by all")

    def merge(self, case, other):
        how = self.rng.choice(["inner"] * 8 + ["left", "right", "outer", "semi", "anti"])
        names = {name: self.name() for name in other.table.columns}
        (a,), b = self.random_columns(case, 1), names[self.random_columns(other, 1)[0]]
        join = {"outer": "full"}.get(how, how)
        right = f"({other.sql}) r({', '.join(names.values())})"
        table = case.table.merge(other.table.rename(names), how=how, left_on=a, right_on=b)
        return Case(table, f"from ({case.sql}) l {join} join {right} on {a} = {b}")

    def rows(self, case):
        return Counter(self.db.sql(case.sql).fetchall())


def check_graph(seed, folder):
    rng = random.Random(seed)
    build = Builder(rng, folder / str(seed))
    steps = [build.filter, build.project, build.merge] * 3 + [build.arrange] * 2
    steps += [build.concat, build.combine]
    with mr.Context(**random_settings(rng)):
        cases = [build.source() for _ in range(rng.randint(1, 4))]
        for _ in range(rng.randint(2, 9)):
            made = rng.choice(steps)(rng.choice(cases[-2:]), rng.choice(cases))
            cases += [made] * (build.rows(made).total() < 1500)
        chosen, counted = [cases[-1], *rng.choices(cases, k=rng.randint(0, 1))], rng.choice(cases)
        *results, count = mr.compute(*(case.table for case in chosen), counted.table.count())
    assert count == build.rows(counted).total(), seed
    for case, result in zip(chosen, results, strict=True):
        assert result.column_names == build.db.sql(case.sql).columns, seed
        rows = zip(*result.to_pydict().values(), strict=True)
        assert Counter(rows) == build.rows(case), seed


@on_ranks(1, 2, 3)
def test_random_graphs_agree_with_duckdb(tmp_path):
    for seed in range(30):
        check_graph(1000 * mr.size() + seed, tmp_path)
