from pathlib import Path

import mrgraph as mr
from mrgraph.apps.screen import screen

# Each line has a name, x y z for each atom, an energy and an RMSD.
Path("aspirin.rows").write_text("a 0 0 0 1 1 0 -7 0\nb 0 0 1 1 1 1 -6 0\nc 9 0 0 8 1 0 -8 0\n")
result = screen("aspirin.rows")
agreed = result.ligands.filter(mr.col("largest_size") >= 2)
ligands, poses = mr.compute(agreed, result.poses)
assert ligands["ligand"].to_pylist() == ["aspirin"] and poses["cluster"].to_pylist() == [2, 2, 1]
