import mrgraph as mr
from mrgraph import col

poses = mr.from_table(
    {"ligand": ["a1", "b2", "a3"], "energy": [-9.0, -4.0, None], "atoms": [18, 0, 9]}
)
scored = poses.assign(per_atom=mr.where(col("atoms") > 0, col("energy") / col("atoms"), None))
good = scored.filter(col("ligand").str.startswith("a") & (col("per_atom") < -0.3))
assert good.select("ligand", "per_atom").compute().to_pylist() == [
    {"ligand": "a1", "per_atom": -0.5}
]

counts = mr.from_table({"a": [7, 7], "b": [2, 0]})
safe = counts.select(q=mr.where(col("b") != 0, col("a") // col("b"), -1))
assert safe.compute()["q"].to_pylist() == [3, -1]

import numpy as np

arrows = mr.from_table({"x": [3.0, -1.0], "y": [4.0, 0.0]})
polar = arrows.select(
    length=np.hypot(col("x"), col("y")),
    angle=np.degrees(np.arctan2(col("y"), col("x"))).round(1),
)
assert polar.compute().to_pydict() == {"length": [5.0, 1.0], "angle": [53.1, 180.0]}

files = mr.from_table({"name": ["Run_07.dlg", "notes.txt"]})
parts = files.select(
    run=col("name").str.extract(r"_(\d+)").cast(int),
    suffix=col("name").str.split(".")[-1].str.to_uppercase(),
)
assert parts.compute().to_pydict() == {"run": [7, None], "suffix": ["DLG", "TXT"]}

log = mr.from_table({"at": ["31/03/2024 23:30"]})
local = col("at").str.to_datetime("%d/%m/%Y %H:%M").dt.convert_time_zone("Europe/Oslo")
months = log.select(hour=local.dt.hour(), month=local.dt.truncate("1mo").cast(str))
assert months.compute().to_pylist() == [{"hour": 1, "month": "2024-04-01 00:00:00.000000+0200"}]

runs = mr.from_table({"ligand": ["a1", "b2"], "energies": [[-9.0, -7.5], []]})
assert runs.select(best=col("energies").list.min()).compute()["best"].to_pylist() == [-9.0, None]
assert runs.explode("energies").compute().to_pydict() == {
    "ligand": ["a1", "a1"],
    "energies": [-9.0, -7.5],
}

points = mr.from_table({"x": [0.9, 5.0], "y": [0.1, 0.0], "z": [0.6, 0.0]})
keys = points.select(key=mr.octree_key("x", "y", "z", bounds=(0, 1), depth=2))
assert keys.compute()["key"].to_pylist() == [0o51, None]
