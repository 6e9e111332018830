import mrgraph as mr

poses = mr.from_table({"ligand": [1, 1, 2, None], "mass": [180.1, 180.2, 244.3, 99.0]})
ligands = mr.from_table({"ligand": [1, 3], "mass": [180.16, 194.19]})

joined = poses.merge(ligands, on="ligand", how="left")
assert joined.columns == ["ligand", "mass", "mass_right"] and joined.count().compute() == 4

near = poses.merge(ligands, on="mass", within=0.05)
lighter = poses.merge(ligands, where=mr.col("mass") < mr.col("mass_right"))
assert mr.compute(near.count(), lighter.count()) == (1, 5)

edges = mr.from_table({"node": range(1000), "target": range(1, 1001)}).repartition("node").persist()
degrees = edges.combine("node", degree=mr.count())
assert edges.merge(degrees, on="node").count().compute() == 1000
assert mr.last_run().shuffles == 0

samples = mr.from_table({"probe": ["a", "a", "b"], "time": [12, 3, 12]})
calibrations = mr.from_table(
    {"probe": ["a", "a", "b"], "time": [0, 10, 20], "gain": [1.0, 1.1, 0.9]}
)
calibrated = samples.merge_asof(calibrations, on="time", by="probe")
assert calibrated.compute()["gain"].to_pylist() == [1.1, 1.0, None]

donors, acceptors = mr.from_sequence([(1, "N"), (5, "O")]), mr.from_sequence([(2, "S"), (9, "F")])
bonds = mr.merge(
    donors,
    acceptors,
    lambda a, b: [a[1] + b[1]] if abs(a[0] - b[0]) <= 3 else [],
    selector=lambda number, n_left, n_right: ([number], range(n_right)),
    iterator=mr.NESTED_LOOP,
)
assert sorted(bonds.compute()) == ["NS", "OS"]
