"""Writes the made-up inputs of programs.toml into the working folder."""

import random
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

rng = random.Random(0)


def write(name, lines, encoding="utf-8"):
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding=encoding)


words = [f"w{n}" for n in range(14)]
write("text.txt", (" ".join(rng.choices(words, range(1, 15), k=n % 9)) for n in range(60)))
write("latin.txt", ["café thé café", "naïve café thé"], "latin-1")
edges = {(rng.randrange(24), rng.randrange(24)) for _ in range(70)} | {(30, 31), (31, 32), (40, 41)}
write("edges.csv", ["from,to", *(f"{u},{v}" for u, v in sorted(edges))])
reads = ("".join(rng.choices("ACGTN", [9, 9, 9, 9, 1], k=30)) for _ in range(20))
write("reads.fq", (f"@r\n{read}\n+\n{'@' * 30}" for read in reads))
write("atoms.txt", (f"m{rng.randrange(8)} {rng.choice('HCNOS')}" for _ in range(50)))
write(
    "structures.txt", (f"m{rng.randrange(3, 11)} {rng.randrange(-90, 0) / 10}" for _ in range(30))
)
np.save("points.npy", [[rng.gauss(4 * (n % 3), 1), rng.gauss(0, 1)] for n in range(60)])
np.save("a.npy", np.arange(15).reshape(5, 3))
np.save("b.npy", np.arange(12).reshape(3, 4) - 5)

cloud = [
    [f"{rng.uniform(-1, 1) if n % 3 else rng.gauss(0.3, 0.002):.4f}" for _ in "xyz"]
    for n in range(90)
]
write("points.xyz", ["# x y z", *map(" ".join, cloud)])
write("commented.txt", ["% a comment", *map(" ".join, cloud[:20])])
write("bare.csv", ("\t".join(["p", *point]) for point in cloud[:20]))
survey = [";".join(point).replace(".", ",") for point in cloud[:20]]
write("survey.dat", ["A title", "up;east;north", *survey, "-;0;0", "0;none;0"], "utf-16")

poses = []
for number in range(24):
    poses += [f"MODEL {number + 1}", f"REMARK VINA RESULT: {-number / 4:9.3f} 0 0"]
    for serial, atom in enumerate([(0, 0, 0), (1.5, 0.4, 1), (3, 1.9, 1.2)], 1):
        x, y, z = (value + rng.gauss(0, 1 if number % 2 else 0.002) for value in atom)
        poses.append(f"ATOM  {serial:5}  C   LIG L   1    {x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00")
    poses.append("ENDMDL")
write("poses.pdbqt", poses)

grouped = [";".join(f"{float(value) * 1e4:,.1f}" for value in point) for point in cloud[:20]]
write("totalled.csv", ["x;y;z", *grouped, "The end"])
with h5py.File("snapshot.hdf5", "w") as file:
    file["PartType0/Coordinates"], file["PartType0/Masses"] = np.array(cloud, float), np.ones(90)

Path("docked").mkdir()
for ligand in range(4):
    # A model has six lines, and the ligands overlap in all but two of theirs.
    write(f"docked/ligand{ligand}_out.pdbqt", poses[12 * ligand : 12 * ligand + 72])

Path("tpch").mkdir()
tables = {
    "region": {"r_regionkey": [0, 1], "r_name": ["ASIA", "EUROPE"]},
    "nation": {
        "n_nationkey": [0, 1, 2],
        "n_name": ["CHINA", "FRANCE", "ROMANIA"],
        "n_regionkey": [0, 1, 1],
    },
    "supplier": {
        "s_suppkey": range(9),
        "s_nationkey": [n % 3 for n in range(9)],
        "s_acctbal": [100.5 * (n % 4) for n in range(9)],
        **{
            f"s_{c}": [f"{c} {n}" for n in range(9)]
            for c in ("name", "address", "phone", "comment")
        },
    },
    "part": {
        "p_partkey": range(20),
        "p_size": [15 if n % 4 else 3 for n in range(20)],
        "p_type": ["PLATED BRASS" if n % 3 else "PLATED TIN" for n in range(20)],
        "p_mfgr": [f"maker {n % 5}" for n in range(20)],
    },
    "partsupp": {
        "ps_partkey": [n // 4 for n in range(80)],
        "ps_suppkey": [n % 9 for n in range(80)],
        "ps_supplycost": [rng.randrange(1, 9) for _ in range(80)],
    },
}
for name, columns in tables.items():
    pq.write_table(pa.table(columns), f"tpch/{name}.parquet")
