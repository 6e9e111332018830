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

points = mr.from_table({"x": [0.9, 5.0], "y": [0.1, 0.0], "z": [0.6, 0.0]})
keys = points.select(key=mr.octree_key("x", "y", "z", bounds=(0, 1), depth=2))
assert keys.compute()["key"].to_pylist() == [0o51, None]
