"""Ten group-bys over one table, as calls and as SQL. Run this file to write the table.

    python group_bys.py [--rows N] [--skewed] OUT.parquet

The keys `a` and `b` are text with 100 values, and `c` has one value for each 100 rows. The keys
`i`, `j` and `k` are integers with as many. `u` and `v` are small integers, and `x` is a float.
"""

import argparse

SIX_KEYS = ["a", "b", "c", "i", "j", "k"]
SQL = {
    "sum by text": "select a, sum(u) from t group by all",
    "sum by two texts": "select a, b, sum(u) from t group by all",
    "sum and mean by many texts": "select c, sum(u), avg(x) from t group by all",
    "means by integer": "select i, avg(u), avg(v), avg(x) from t group by all",
    "sums by many integers": "select k, sum(u), sum(v), sum(x) from t group by all",
    "median and deviation": "select i, j, median(x), stddev(x) from t group by all",
    "range by many texts": "select c, max(u) - min(v) from t group by all",
    "top two": """select k, x from t where x is not null
        qualify row_number() over (partition by k order by x desc) <= 2""",
    "correlation": "select b, i, pow(corr(u, v), 2) from t group by all",
    "six keys": f"select {', '.join(SIX_KEYS)}, sum(x), count(*) from t group by all",
}


def queries(t):
    """Returns a function for each query, which builds it on the Table `t`."""
    import mrgraph as mr
    from mrgraph import col

    def each(aggregate, names):
        return {name: aggregate(name) for name in names}

    builders = [
        lambda: t.combine("a", u=mr.sum("u")),
        lambda: t.combine(["a", "b"], u=mr.sum("u")),
        lambda: t.combine("c", u=mr.sum("u"), x=mr.mean("x")),
        lambda: t.combine("i", **each(mr.mean, "uvx")),
        lambda: t.combine("k", **each(mr.sum, "uvx")),
        lambda: t.combine(["i", "j"], median=mr.median("x"), deviation=mr.std("x")),
        lambda: t.combine("c", u=mr.max("u"), v=mr.min("v")).select("c", d=col("u") - col("v")),
        lambda: t.select("k", "x").filter(~col("x").is_null()).topk(2, "x", per="k"),
        lambda: t.combine(["b", "i"], r=mr.corr("u", "v")).assign(r=col("r") ** 2),
        lambda: t.combine(SIX_KEYS, x=mr.sum("x"), n=mr.count()),
    ]
    return dict(zip(SQL, builders, strict=True))


def write(path, rows, skewed):
    """A skewed table has common keys and nulls, and is written by DuckDB instead of Arrow."""
    import duckdb
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    random = np.random.default_rng(1)

    def draw(count):
        return (random.random(rows) ** (3 if skewed else 1) * count).astype(np.int32)

    def texts(count):
        return pa.array([f"id{number:0{len(str(count))}}" for number in range(count)]).take(
            draw(count)
        )

    many = max(rows // 100, 1)
    x = pa.array(random.random(rows).round(6) * 100, mask=random.random(rows) < 0.05 * skewed)
    columns = [texts(100), texts(100), texts(many), draw(100), draw(100), draw(many)]
    table = pa.table([*columns, draw(5) + 1, draw(15) + 1, x], [*SIX_KEYS, "u", "v", "x"])
    if skewed:
        duckdb.from_arrow(table).write_parquet(path)
    else:
        pq.write_table(table, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--skewed", action="store_true")
    parser.add_argument("path")
    write(**vars(parser.parse_args()))
