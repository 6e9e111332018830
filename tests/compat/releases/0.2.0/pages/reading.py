from pathlib import Path

import mrgraph as mr

Path("reads.fq").write_text("@r1\nACGT\n+\n@@II\n@r2\nGG\n+\nII\n")
reads = mr.read_text("reads.fq", lines_per_record=4)
assert reads.map(lambda read: read.split("\n")[1]).compute() == ["ACGT", "GG"]

Path("runs.csv").write_text("Run 12\nligand;energy\n007;-7,5\n")
runs = mr.read_csv("runs.csv", skip_rows=1, include_position=True)
assert runs.compute().to_pylist() == [{"ligand": "007", "energy": -7.5, "position": 0}]

Path("pairs.json").write_text("[[1, 2], [3, 4]]")
assert mr.read_json("pairs.json", format="array").compute() == [[1, 2], [3, 4]]

import warnings

Path("logs").mkdir(exist_ok=True)
Path("logs/a.jsonl").write_text('{"id": 1}\n{"id": 2')
Path("logs/b.jsonl").write_text('{"id": 3}\n')
with warnings.catch_warnings(action="ignore", category=mr.MrgraphWarning):
    assert mr.read_json("logs", on_error="skip").compute() == [{"id": 3}]

assert [Path(file.path).name for file in mr.last_run().skipped] == ["a.jsonl"]
