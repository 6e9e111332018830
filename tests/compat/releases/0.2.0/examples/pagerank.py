"""Prints the ten nodes with the highest PageRank. The input is a CSV file of directed edges.

    mpiexec -n 4 python examples/pagerank.py edges.csv

The edges are shuffled only once. Each iteration then shuffles only the contributions that nodes
pass along their edges. In this file, "rank" means a node's PageRank, except in `mr.rank()`.
"""

import sys

import mrgraph as mr

DAMPING = 0.85


def prepare(table):
    """Returns the edges, and the nodes with their out-degrees, persisted and partitioned by node.

    The degree of a node that has no outgoing edges is null.
    """
    edges = table.select(node=mr.col(table.columns[0]), target=mr.col(table.columns[1]))
    edges = edges.repartition("node")
    degrees = edges.combine("node", degree=mr.count())
    targets = edges.select(node=mr.col("target")).distinct()
    return mr.persist(edges, degrees.merge(targets, on="node", how="outer"))


def step(edges, nodes, ranks, node_count):
    """Runs one iteration, and returns the new ranks.

    A dangling node, which has no outgoing edges, spreads its rank evenly over all nodes.
    """
    dangling = ranks.filter(mr.col("degree").is_null()).aggregate(rank=mr.sum("rank")).compute()
    base = (1 - DAMPING + DAMPING * (dangling["rank"] or 0)) / node_count
    contributions = edges.merge(ranks, on="node").select(
        node=mr.col("target"), contribution=mr.col("rank") / mr.col("degree")
    )
    totals = contributions.combine("node", total=mr.sum("contribution"))
    received = nodes.merge(totals, on="node", how="left")
    rank = base + DAMPING * mr.col("total").fill_null(0.0)
    return received.select("node", "degree", rank=rank).persist()


def pagerank(table, rounds=50):
    """Returns a Table of `node`, `degree` and `rank`, after `rounds` iterations."""
    edges, nodes = prepare(table)
    node_count = nodes.count().compute()
    ranks = nodes.assign(rank=1 / node_count)
    for _ in range(rounds):
        ranks = step(edges, nodes, ranks, node_count)
    return ranks


if __name__ == "__main__":
    top = pagerank(mr.read_csv(sys.argv[1])).topk(10, "rank").compute()
    if mr.rank() == 0:
        for row in top.to_pylist():
            print(row["node"], f"{row['rank']:.8f}")
