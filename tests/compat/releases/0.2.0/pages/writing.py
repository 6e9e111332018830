import mrgraph as mr

table = mr.from_table({"k": [1, 2, 1], "x": [0.5, 1.5, 2.5]})
_, rows = mr.compute(table.to_parquet("copy", compute=False), table.count())
assert mr.read_parquet("copy").count().compute() == rows == 3

import gzip
from pathlib import Path

table.to_csv("table.csv.gz", single_file=True)
assert gzip.decompress(Path("table.csv.gz").read_bytes()) == b"k,x\n1,0.5\n2,1.5\n1,2.5\n"

table.to_parquet("by_k", partition_by="k")
assert sorted(folder.name for folder in Path("by_k").iterdir()) == ["k=1", "k=2"]
assert mr.read_parquet("by_k").compute().to_pydict() == {"k": [1, 1, 2], "x": [0.5, 2.5, 1.5]}

notes = mr.from_sequence([("a.txt", "first\n"), ("more/b.bin", b"\x00\x01")])
notes.to_files("notes")
assert Path("notes/more/b.bin").read_bytes() == b"\x00\x01"
assert mr.read_files("notes").count().compute() == 2

table.combine("k", x=mr.sum("x")).checkpoint("sums")
assert mr.read_checkpoint("sums").sort("k").compute()["x"].to_pylist() == [3.0, 1.5]
