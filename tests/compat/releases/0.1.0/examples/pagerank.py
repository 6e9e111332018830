"""PageRank of a directed graph, given as a CSV file with an edge in each row.

    mpiexec -n 4 python examples/pagerank.py edges.csv

The edges are shuffled once. Each round moves only the shares that nodes pass on.
"""

import sys

import mrgraph as mr

DAMPING = 0.85


def prepare(table):
    """The edges with their weights, and the nodes with their degrees, both placed by node."""
    edges = table.select(node=mr.col(table.columns[0]), target=mr.col(table.columns[1]))
    edges = edges.repartition("node")
    degrees = edges.combine("node", degree=mr.count())
    targets = edges.select(node=mr.col("target")).distinct()
    return mr.persist(edges, degrees.merge(targets, on="node", how="outer"))


def step(edges, nodes, ranks, count):
    """The next ranks. A node with no edges passes its rank to all nodes alike."""
    stranded = ranks.filter(mr.col("degree").is_null()).aggregate(rank=mr.sum("rank")).compute()
    base = (1 - DAMPING + DAMPING * (stranded["rank"] or 0)) / count
    shares = edges.merge(ranks, on="node").select(
        node=mr.col("target"), share=mr.col("rank") / mr.col("degree")
    )
    received = nodes.merge(shares.combine("node", total=mr.sum("share")), on="node", how="left")
    rank = base + DAMPING * mr.col("total").fill_null(0.0)
    return received.select("node", "degree", rank=rank).persist()


def pagerank(table, rounds=50):
    edges, nodes = prepare(table)
    count = nodes.count().compute()
    ranks = nodes.assign(rank=1 / count)
    for _ in range(rounds):
        ranks = step(edges, nodes, ranks, count)
    return ranks


if __name__ == "__main__":
    top = pagerank(mr.read_csv(sys.argv[1])).topk(10, "rank").compute()
    if mr.rank() == 0:
        for row in top.to_pylist():
            print(row["node"], f"{row['rank']:.8f}")
