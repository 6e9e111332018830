"""Counts the triangles of an undirected graph. The input is a CSV file of edges.

    mpiexec -n 8 python examples/triangles.py EDGES.csv [--explain]

The two merges form a cyclic join, so the planner may shuffle the edges once over a grid of ranks
and run both merges locally. The two-edge paths, which far outnumber the edges, are then never sent
between ranks.
"""

import argparse

import mrgraph as mr


def main():
    parser = argparse.ArgumentParser(description="Counts the triangles of a graph.")
    parser.add_argument("edges", help="a CSV file with a header; its first two columns are used")
    parser.add_argument("--explain", action="store_true", help="print the plan first")
    options = parser.parse_args()

    table = mr.read_csv(options.edges)
    u, v = map(mr.col, table.columns[:2])
    # Each edge is kept once, with its smaller node first, so each triangle a < b < c is found once.
    ab = table.filter(u != v).select(a=mr.where(u < v, u, v), b=mr.where(u < v, v, u)).distinct()
    bc, ac = ab.rename(a="b", b="c"), ab.rename(b="c")
    triangles = ab.merge(bc, on="b").merge(ac, on=["a", "c"]).count()

    if options.explain and mr.rank() == 0:
        print(triangles.explain())
    count = triangles.compute()
    if mr.rank() == 0:
        print(count, "triangles")


if __name__ == "__main__":
    main()
