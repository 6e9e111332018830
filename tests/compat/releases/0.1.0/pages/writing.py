import mrgraph as mr

table = mr.from_table({"k": [1, 2, 1], "x": [0.5, 1.5, 2.5]})
_, rows = mr.compute(table.to_parquet("copy", compute=False), table.count())
assert mr.read_parquet("copy").count().compute() == rows == 3

import os

if os.path.isdir("sums"):  # An earlier job came this far.
    sums = mr.read_checkpoint("sums")
else:
    sums = table.combine("k", x=mr.sum("x")).checkpoint("sums")
assert sums.sort("k").compute()["x"].to_pylist() == [3.0, 1.5]
