"""Runs TPC-H Query 2, which finds the cheapest European suppliers of certain brass parts.

    tpchgen-cli parquet -s 1 --output-dir tpch
    mpiexec -n 4 python examples/tpch_q2.py tpch out

The query is a tree of merges. Its result is written as Parquet to the folder `out`.
"""

import sys

import mrgraph as mr
from mrgraph import col

OUTPUT_COLUMNS = [
    "s_acctbal",
    "s_name",
    "n_name",
    "p_partkey",
    "p_mfgr",
    "s_address",
    "s_phone",
    "s_comment",
]


def query(folder):
    """Returns the query as a lazy Table, given the folder that holds the TPC-H Parquet files."""
    part, partsupp, supplier, nation, region = (
        mr.read_parquet(f"{folder}/{name}.parquet")
        for name in ("part", "partsupp", "supplier", "nation", "region")
    )
    offers = (
        part.merge(partsupp, left_on="p_partkey", right_on="ps_partkey")
        .merge(supplier, left_on="ps_suppkey", right_on="s_suppkey")
        .merge(nation, left_on="s_nationkey", right_on="n_nationkey")
        .merge(region, left_on="n_regionkey", right_on="r_regionkey")
        .filter(
            (col("r_name") == "EUROPE")
            & (col("p_size") == 15)
            & col("p_type").str.endswith("BRASS")
        )
    )
    # The SQL query's correlated subquery becomes a minimum for each part, and a semi join.
    min_costs = offers.combine("p_partkey", ps_supplycost=mr.min("ps_supplycost"))
    cheapest = offers.merge(min_costs, on=["p_partkey", "ps_supplycost"], how="semi")
    order = ["s_acctbal", "n_name", "s_name", "p_partkey"]
    return cheapest.select(OUTPUT_COLUMNS).topk(100, order, descending=[True, False, False, False])


if __name__ == "__main__":
    query(sys.argv[1]).to_parquet(sys.argv[2], overwrite=True)
