"""The 22 TPC-H queries on Tables. The folder of Parquet files is the first argument.

The merges stand in the order of the SQL, with the filters after them, so the planner must find a
good order. Some columns are computed by `map_batches`, which the planner cannot see into.
"""

import sys
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc
from tpch_sql import TABLES

import mrgraph as mr
from mrgraph import col

lineitem, orders, customer, part, partsupp, supplier, nations, region = (
    mr.read_parquet(f"{sys.argv[1]}/{name}.parquet") for name in TABLES
)
NET = col("l_extendedprice") * (1 - col("l_discount"))


def join(left, right, left_on, right_on, **options):
    return left.merge(right, left_on=left_on, right_on=right_on, **options)


def span(name, start, stop):
    return (col(name) >= start) & (col(name) < stop)


def within(name, low, high):
    return (col(name) >= low) & (col(name) <= high)


def nation(number):
    names = {"key": "n_nationkey", "name": "n_name", "region": "n_regionkey"}
    return nations.select(**{f"{new}{number}": col(old) for new, old in names.items()})


def with_arrow_column(table, keep, name, type, source, fn):
    table = table.select(*dict.fromkeys([*keep, source]))
    schema = pa.schema([*map(table.schema.field, keep), pa.field(name, type)])
    return table.map_batches(
        lambda batch: batch.select(keep).append_column(name, fn(batch[source])),
        format="arrow",
        schema=schema,
    )


def q1():
    t = (
        lineitem.filter(col("l_shipdate") <= date(1998, 9, 2))
        .assign(net=NET)
        .assign(gross=col("net").cast(pa.decimal128(20, 4)) * (1 + col("l_tax")))
    )
    return t.combine(
        ["l_returnflag", "l_linestatus"],
        a=mr.sum("l_quantity"),
        b=mr.sum("l_extendedprice"),
        c=mr.sum("net"),
        d=mr.sum("gross"),
        e=mr.mean("l_quantity"),
        f=mr.mean("l_extendedprice"),
        g=mr.mean("l_discount"),
        n=mr.count(),
    ).sort(["l_returnflag", "l_linestatus"])


def q2():
    t = join(
        join(
            join(
                join(part, partsupp, "p_partkey", "ps_partkey"), supplier, "ps_suppkey", "s_suppkey"
            ),
            nations,
            "s_nationkey",
            "n_nationkey",
        ),
        region,
        "n_regionkey",
        "r_regionkey",
    )
    t = t.filter(
        (col("r_name") == "EUROPE") & (col("p_size") == 15) & col("p_type").str.endswith("BRASS")
    )
    t = t.merge(
        t.combine("p_partkey", ps_supplycost=mr.min("ps_supplycost")),
        on=["p_partkey", "ps_supplycost"],
        how="semi",
    )
    return t.select("s_acctbal", "s_name", "n_name", "p_partkey").topk(
        100, ["s_acctbal", "n_name", "s_name", "p_partkey"], descending=[True, False, False, False]
    )


def q3():
    t = join(
        join(customer, orders, "c_custkey", "o_custkey"), lineitem, "o_orderkey", "l_orderkey"
    ).filter(
        (col("c_mktsegment") == "BUILDING")
        & (col("o_orderdate") < date(1995, 3, 15))
        & (col("l_shipdate") > date(1995, 3, 15))
    )
    return (
        t.assign(r=NET)
        .combine(["l_orderkey", "o_orderdate", "o_shippriority"], r=mr.sum("r"))
        .topk(10, ["r", "o_orderdate"], descending=[True, False])
    )


def q4():
    t = join(
        orders.filter(span("o_orderdate", date(1993, 7, 1), date(1993, 10, 1))),
        lineitem.filter(col("l_commitdate") < col("l_receiptdate")),
        "o_orderkey",
        "l_orderkey",
        how="semi",
    )
    return t.combine("o_orderpriority", n=mr.count()).sort("o_orderpriority")


def q5():
    t = join(
        join(
            join(
                join(
                    join(customer, orders, "c_custkey", "o_custkey"),
                    lineitem,
                    "o_orderkey",
                    "l_orderkey",
                ),
                supplier,
                ["l_suppkey", "c_nationkey"],
                ["s_suppkey", "s_nationkey"],
            ),
            nations,
            "s_nationkey",
            "n_nationkey",
        ),
        region,
        "n_regionkey",
        "r_regionkey",
    )
    return (
        t.filter(
            (col("r_name") == "ASIA") & span("o_orderdate", date(1994, 1, 1), date(1995, 1, 1))
        )
        .assign(r=NET)
        .combine("n_name", r=mr.sum("r"))
        .sort("r", descending=True)
    )


def q6():
    return (
        lineitem.filter(
            span("l_shipdate", date(1994, 1, 1), date(1995, 1, 1))
            & within("l_discount", 0.05, 0.07)
            & (col("l_quantity") < 24)
        )
        .assign(r=col("l_extendedprice") * col("l_discount"))
        .aggregate(r=mr.sum("r"))
    )


def q7():
    t = join(
        join(
            join(
                join(
                    join(supplier, lineitem, "s_suppkey", "l_suppkey"),
                    orders,
                    "l_orderkey",
                    "o_orderkey",
                ),
                customer,
                "o_custkey",
                "c_custkey",
            ),
            nation(1),
            "s_nationkey",
            "key1",
        ),
        nation(2),
        "c_nationkey",
        "key2",
    )

    def pair(a, b):
        return (col("name1") == a) & (col("name2") == b)

    t = t.filter(
        (pair("FRANCE", "GERMANY") | pair("GERMANY", "FRANCE"))
        & within("l_shipdate", date(1995, 1, 1), date(1996, 12, 31))
    ).assign(r=NET)
    by = ["name1", "name2", "year"]
    return (
        with_arrow_column(t, ["name1", "name2", "r"], "year", pa.int64(), "l_shipdate", pc.year)
        .combine(by, r=mr.sum("r"))
        .sort(by)
    )


def q8():
    t = join(
        join(
            join(
                join(part, lineitem, "p_partkey", "l_partkey"), supplier, "l_suppkey", "s_suppkey"
            ),
            orders,
            "l_orderkey",
            "o_orderkey",
        ),
        customer,
        "o_custkey",
        "c_custkey",
    )
    t = join(
        join(join(t, nation(1), "c_nationkey", "key1"), region, "region1", "r_regionkey"),
        nation(2),
        "s_nationkey",
        "key2",
    )
    t = t.filter(
        (col("r_name") == "AMERICA")
        & within("o_orderdate", date(1995, 1, 1), date(1996, 12, 31))
        & (col("p_type") == "ECONOMY ANODIZED STEEL")
    ).assign(v=NET.cast(float))
    t = with_arrow_column(
        t.assign(b=mr.where(col("name2") == "BRAZIL", col("v"), 0.0)),
        ["v", "b"],
        "year",
        pa.int64(),
        "o_orderdate",
        pc.year,
    )
    return (
        t.combine("year", v=mr.sum("v"), b=mr.sum("b"))
        .select("year", share=col("b") / col("v"))
        .sort("year")
    )


def q9():
    t = join(
        join(join(part, lineitem, "p_partkey", "l_partkey"), supplier, "l_suppkey", "s_suppkey"),
        partsupp,
        ["l_partkey", "l_suppkey"],
        ["ps_partkey", "ps_suppkey"],
    )
    t = (
        join(join(t, orders, "l_orderkey", "o_orderkey"), nations, "s_nationkey", "n_nationkey")
        .filter(col("p_name").str.contains("green"))
        .assign(r=NET - col("ps_supplycost") * col("l_quantity"))
    )
    return (
        with_arrow_column(t, ["n_name", "r"], "year", pa.int64(), "o_orderdate", pc.year)
        .combine(["n_name", "year"], r=mr.sum("r"))
        .sort(["n_name", "year"], descending=[False, True])
    )


def q10():
    t = join(
        join(
            join(customer, orders, "c_custkey", "o_custkey"), lineitem, "o_orderkey", "l_orderkey"
        ),
        nations,
        "c_nationkey",
        "n_nationkey",
    ).filter(
        span("o_orderdate", date(1993, 10, 1), date(1994, 1, 1)) & (col("l_returnflag") == "R")
    )
    return (
        t.assign(r=NET)
        .combine(
            ["c_custkey", "c_name", "c_acctbal", "c_phone", "n_name", "c_address", "c_comment"],
            r=mr.sum("r"),
        )
        .topk(20, "r")
    )


def q11():
    t = (
        join(
            join(partsupp, supplier, "ps_suppkey", "s_suppkey"),
            nations,
            "s_nationkey",
            "n_nationkey",
        )
        .filter(col("n_name") == "GERMANY")
        .assign(v=col("ps_supplycost") * col("ps_availqty"))
    )
    t = t.combine("ps_partkey", r=mr.sum("v")).persist()
    return t.filter(
        col("r").cast(float) > float(t.aggregate(r=mr.sum("r")).compute()["r"]) * 0.00002
    ).sort(["r", "ps_partkey"], descending=[True, False])


def q12():
    t = join(orders, lineitem, "o_orderkey", "l_orderkey").filter(
        col("l_shipmode").isin(["MAIL", "SHIP"])
        & (col("l_commitdate") < col("l_receiptdate"))
        & (col("l_shipdate") < col("l_commitdate"))
        & span("l_receiptdate", date(1994, 1, 1), date(1995, 1, 1))
    )
    return (
        t.assign(h=mr.where(col("o_orderpriority").isin(["1-URGENT", "2-HIGH"]), 1, 0))
        .assign(low=1 - col("h"))
        .combine("l_shipmode", h=mr.sum("h"), low=mr.sum("low"))
        .sort("l_shipmode")
    )


def q13():
    o = with_arrow_column(
        orders,
        ["o_custkey", "o_orderkey"],
        "odd",
        pa.bool_(),
        "o_comment",
        lambda x: pc.match_like(x, "%special%requests%"),
    ).filter(~col("odd"))
    return (
        join(customer, o, "c_custkey", "o_custkey", how="left")
        .combine("c_custkey", n=mr.count("o_orderkey"))
        .combine("n", d=mr.count())
        .sort(["d", "n"], descending=True)
    )


def q14():
    t = (
        join(lineitem, part, "l_partkey", "p_partkey")
        .filter(span("l_shipdate", date(1995, 9, 1), date(1995, 10, 1)))
        .assign(v=NET.cast(float))
    )
    sums = (
        t.assign(p=mr.where(col("p_type").str.startswith("PROMO"), col("v"), 0.0))
        .aggregate(p=mr.sum("p"), v=mr.sum("v"))
        .compute()
    )
    return {"share": 100 * sums["p"] / sums["v"]}


def q15():
    v = (
        lineitem.filter(span("l_shipdate", date(1996, 1, 1), date(1996, 4, 1)))
        .assign(r=NET)
        .combine("l_suppkey", r=mr.sum("r"))
        .persist()
    )
    return (
        join(
            supplier,
            v.filter(col("r") == v.aggregate(r=mr.max("r")).compute()["r"]),
            "s_suppkey",
            "l_suppkey",
        )
        .select("s_suppkey", "s_name", "r")
        .sort("s_suppkey")
    )


def q16():
    bad = with_arrow_column(
        supplier,
        ["s_suppkey"],
        "bad",
        pa.bool_(),
        "s_comment",
        lambda x: pc.match_like(x, "%Customer%Complaints%"),
    ).filter(col("bad"))
    t = join(partsupp, part, "ps_partkey", "p_partkey").filter(
        (col("p_brand") != "Brand#45")
        & ~col("p_type").str.startswith("MEDIUM POLISHED")
        & col("p_size").isin([49, 14, 23, 45, 19, 3, 36, 9])
    )
    return (
        join(t, bad, "ps_suppkey", "s_suppkey", how="anti")
        .combine(["p_brand", "p_type", "p_size"], n=mr.nunique("ps_suppkey"))
        .sort(["n", "p_brand", "p_type", "p_size"], descending=[True, False, False, False])
    )


def q17():
    t = join(lineitem, part, "l_partkey", "p_partkey").filter(
        (col("p_brand") == "Brand#23") & (col("p_container") == "MED BOX")
    )
    t = t.merge(t.combine("p_partkey", m=mr.mean("l_quantity")), on="p_partkey").filter(
        col("l_quantity").cast(float) < 0.2 * col("m")
    )
    return {"r": float(t.aggregate(r=mr.sum("l_extendedprice")).compute()["r"]) / 7}


def q18():
    big = lineitem.combine("l_orderkey", q=mr.sum("l_quantity")).filter(col("q") > 300)
    t = join(
        join(
            customer,
            join(orders, big, "o_orderkey", "l_orderkey", how="semi"),
            "c_custkey",
            "o_custkey",
        ),
        lineitem,
        "o_orderkey",
        "l_orderkey",
    )
    return t.combine(
        ["c_name", "c_custkey", "o_orderkey", "o_orderdate", "o_totalprice"], q=mr.sum("l_quantity")
    ).topk(100, ["o_totalprice", "o_orderdate"], descending=[True, False])


def q19():
    def arm(b, boxes, q, s):
        return (
            (col("p_brand") == b)
            & col("p_container").isin(boxes.split(","))
            & within("l_quantity", q, q + 10)
            & within("p_size", 1, s)
        )

    arms = (
        arm("Brand#12", "SM CASE,SM BOX,SM PACK,SM PKG", 1, 5)
        | arm("Brand#23", "MED BAG,MED BOX,MED PKG,MED PACK", 10, 10)
        | arm("Brand#34", "LG CASE,LG BOX,LG PACK,LG PKG", 20, 15)
    )
    return (
        join(lineitem, part, "l_partkey", "p_partkey")
        .filter(
            col("l_shipmode").isin(["AIR", "AIR REG"])
            & (col("l_shipinstruct") == "DELIVER IN PERSON")
            & arms
        )
        .assign(r=NET)
        .aggregate(r=mr.sum("r"))
    )


def q20():
    sold = lineitem.filter(span("l_shipdate", date(1994, 1, 1), date(1995, 1, 1))).combine(
        ["l_partkey", "l_suppkey"], q=mr.sum("l_quantity")
    )
    t = join(
        join(
            partsupp,
            part.filter(col("p_name").str.startswith("forest")),
            "ps_partkey",
            "p_partkey",
            how="semi",
        ),
        sold,
        ["ps_partkey", "ps_suppkey"],
        ["l_partkey", "l_suppkey"],
    ).filter(col("ps_availqty") > 0.5 * col("q").cast(float))
    return (
        join(
            join(supplier, nations, "s_nationkey", "n_nationkey").filter(col("n_name") == "CANADA"),
            t,
            "s_suppkey",
            "ps_suppkey",
            how="semi",
        )
        .select("s_name", "s_address")
        .sort("s_name")
    )


def q21():
    late = lineitem.filter(col("l_receiptdate") > col("l_commitdate"))
    t = join(
        join(join(supplier, late, "s_suppkey", "l_suppkey"), orders, "l_orderkey", "o_orderkey"),
        nations,
        "s_nationkey",
        "n_nationkey",
    ).filter((col("o_orderstatus") == "F") & (col("n_name") == "SAUDI ARABIA"))

    def other(t):
        return t.select("l_orderkey", other=col("l_suppkey"))

    t = t.merge(
        other(lineitem), on="l_orderkey", how="semi", where=col("l_suppkey") != col("other")
    ).merge(other(late), on="l_orderkey", how="anti", where=col("l_suppkey") != col("other"))
    return t.combine("s_name", n=mr.count()).topk(100, ["n", "s_name"], descending=[True, False])


def q22():
    t = (
        with_arrow_column(
            customer,
            ["c_acctbal", "c_custkey"],
            "code",
            pa.string(),
            "c_phone",
            lambda x: pc.utf8_slice_codeunits(x, 0, 2).cast(pa.string()),
        )
        .filter(col("code").isin(["13", "31", "23", "29", "30", "18", "17"]))
        .persist()
    )
    t = t.filter(
        col("c_acctbal").cast(float)
        > t.filter(col("c_acctbal") > 0).aggregate(m=mr.mean("c_acctbal")).compute()["m"]
    )
    return (
        join(t, orders, "c_custkey", "o_custkey", how="anti")
        .combine("code", n=mr.count(), s=mr.sum("c_acctbal"))
        .sort("code")
    )
