"""The sizes of the connected components of a graph, given as a CSV file with an edge in each row.

    mpiexec -n 4 python examples/components.py edges.csv

Each node takes the least label among itself and its neighbours, until no label changes.
"""

import sys

import mrgraph as mr

table = mr.read_csv(sys.argv[1])
u, v = map(mr.col, table.columns[:2])
ends = [(u, v), (v, u), (u, u), (v, v)]
edges = mr.concat([table.select(node=a, neighbour=b) for a, b in ends])
edges = edges.repartition("node").distinct().persist()

labels = edges.combine("node", label=mr.min("neighbour")).persist()
changed = labels
while changed.count().compute():
    offers = edges.merge(changed, on="node").select("label", node=mr.col("neighbour"))
    offered = labels.merge(offers.combine("node", offer=mr.min("label")), on="node", how="left")
    is_lower = (mr.col("offer") < mr.col("label")).fill_null(False)
    labels, changed = mr.persist(
        offered.select("node", label=mr.where(is_lower, mr.col("offer"), mr.col("label"))),
        offered.filter(is_lower).select("node", label=mr.col("offer")),
    )

sizes = labels.combine("label", size=mr.count()).sort("size", descending=True).compute()
if mr.rank() == 0:
    print(*sizes["size"].to_pylist())
