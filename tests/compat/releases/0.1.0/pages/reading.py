from pathlib import Path

import mrgraph as mr

Path("reads.fq").write_text("@r1\nACGT\n+\n@@II\n@r2\nGG\n+\nII\n")
reads = mr.read_text("reads.fq", lines_per_record=4)
assert reads.map(lambda read: read.split("\n")[1]).compute() == ["ACGT", "GG"]

Path("runs.csv").write_text("Run 12\nligand;energy\n007;-7,5\n")
runs = mr.read_csv("runs.csv", skip_rows=1, delimiter=";", decimal=",", include_position=True)
assert runs.compute().to_pylist() == [{"ligand": "007", "energy": -7.5, "position": 0}]
