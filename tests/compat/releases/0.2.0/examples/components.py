"""Prints the sizes of a graph's connected components. The input is a CSV file of edges.

    mpiexec -n 4 python examples/components.py edges.csv

The method is label propagation: each node repeatedly takes the smallest label among itself and its
neighbours, until no label changes.
"""

import sys

import mrgraph as mr

table = mr.read_csv(sys.argv[1])
u, v = map(mr.col, table.columns[:2])
# Each edge is stored in both directions, and each node is also its own neighbour.
node_pairs = [(u, v), (v, u), (u, u), (v, v)]
edges = mr.concat([table.select(node=a, neighbour=b) for a, b in node_pairs])
edges = edges.repartition("node").distinct().persist()

labels = edges.combine("node", label=mr.min("neighbour")).persist()
changed = labels
while changed.count().compute():
    # Only the nodes whose label changed send it to their neighbours.
    messages = edges.merge(changed, on="node").select("label", node=mr.col("neighbour"))
    candidates = messages.combine("node", candidate=mr.min("label"))
    joined = labels.merge(candidates, on="node", how="left")
    is_lower = (mr.col("candidate") < mr.col("label")).fill_null(False)
    labels, changed = mr.persist(
        joined.select("node", label=mr.where(is_lower, mr.col("candidate"), mr.col("label"))),
        joined.filter(is_lower).select("node", label=mr.col("candidate")),
    )

sizes = labels.combine("label", size=mr.count()).sort("size", descending=True).compute()
if mr.rank() == 0:
    print(*sizes["size"].to_pylist())
