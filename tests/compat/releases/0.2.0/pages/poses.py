from pathlib import Path

import mrgraph as mr

Path("out.pdbqt").write_text("""\
MODEL 1
REMARK VINA RESULT:    -7.500      0.000      0.000
ROOT
ATOM      1  C   UNL     1       0.000   0.000   0.000  1.00  0.00     0.034 C
ATOM      2  O   UNL     1       0.500   1.000  -1.000  1.00  0.00    -0.397 OA
ATOM      3  WAT UNL     1       3.100   2.400  -0.700  1.00  0.00     0.000 W
ENDROOT
TORSDOF 0
ENDMDL
""")
poses = mr.read_poses("out.pdbqt").compute()  # The water is left out.
assert poses.to_pylist() == [{"x": 2.0, "y": -1.0, "z": -2.0, "energy": -7.5}]
