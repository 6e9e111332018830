"""Tests the two ways in which a screen clusters poses, against plain references and real logs."""

import gzip
from collections import Counter, defaultdict

import docked
import numpy as np
import pytest
from poses import plain_octree, slopes
from scanning import write
from screens import Pose, distances_to, ligand, plain_clusters, text_of

import mrgraph as mr
from harness import DATA, needs_data
from mrgraph.apps.octree import cluster
from mrgraph.apps.screen import _clustering, screen


def clustered(path, **options):
    """Returns the cluster and the RMSD of each pose."""
    poses = screen(path, **options).poses.compute()
    return list(zip(poses["cluster"].to_pylist(), poses["rmsd"].to_pylist(), strict=True))


def write_rows(folder, atoms):
    """Writes poses in the order of their energies, with all atoms of one type."""
    lines = (f"p {' '.join(map(str, a.ravel().tolist()))} {n} 0\n" for n, a in enumerate(atoms))
    return write(folder, "a.rows", "".join(lines))


@pytest.mark.parametrize(("tolerance", "spread"), [(2, 2.5), (0.3, 0.4), (2, 300), (9, 2)])
def test_the_lower_bounds_never_change_the_clusters(tmp_path, tolerance, spread):
    rng = np.random.default_rng(0)
    poses = ligand("a", 1500, atoms=7, modes=300)
    atoms = np.array([pose.atoms for pose in poses]) + rng.normal(0, spread, (1500, 1, 3))
    atoms[::97] += 900
    atoms = atoms.round(3)
    poses = [pose._replace(energy=n, atoms=atoms[n]) for n, pose in enumerate(poses)]
    found = clustered(write(tmp_path, "a.sdf", text_of("sdf", poses)), tolerance=tolerance)
    expected = plain_clusters(atoms, poses[0].types, tolerance)
    np.testing.assert_allclose(np.array(found) - [1, 0], expected, atol=1e-9)


def test_threads_give_the_same_clusters(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    atoms = (rng.normal(0, 3, (100_000, 1, 3)) + rng.normal(0, 0.5, (100_000, 2, 3))).round(3)
    path, results = write_rows(tmp_path, atoms), []
    for threads in 1, 3:
        monkeypatch.setattr(_clustering, "_threads", lambda threads=threads: threads)
        results.append(clustered(path))
    assert results[0] == results[1]
    clusters = np.array(results[0])[:, 0].astype(int)
    leaders = atoms[np.unique(clusters, return_index=True)[1]]
    for pose in range(0, len(atoms), 211):
        near = distances_to(leaders, atoms[pose], ["X", "X"]) < 2
        assert near.argmax() + 1 == clusters[pose]


def test_a_pose_at_exactly_the_tolerance_leads_a_new_cluster(tmp_path):
    atoms = np.array([[[0.1, 0, 0]], [[2.1, 0, 0]], [[2.099, 0, 0]]])
    assert clustered(write_rows(tmp_path, atoms)) == [(1, 0), (2, 0), (1, 1.999)]


def test_atoms_are_matched_by_type_and_not_by_order(tmp_path):
    atoms = np.array([atom.point for atom in docked.chain(6)])
    types = ("C", "C", "O", "N", "C", "C")
    poses = [Pose("a", -3, types, atoms), Pose("a", -2, types[::-1], atoms[::-1])]
    poses.append(Pose("a", -1, types[::-1], atoms))
    found = clustered(write(tmp_path, "a.sdf", text_of("sdf", poses)), tolerance=0.5)
    assert found == [(1, 0), (1, 0), (2, 0)]


def test_pseudo_atoms_count_only_if_all_poses_are_from_logs(tmp_path):
    def model(x):
        return docked.model(docked.tree(docked.chain(3) + docked.lone((x, 5, 0), "W", "WAT")))

    write(tmp_path, "a.dlg", docked.log(model(0) + model(2)))
    assert clustered(tmp_path) == [(1, 0), (1, 1)]
    write(tmp_path, "a.pdbqt", model(9))
    assert clustered(tmp_path, pool="name") == [(1, 0)] * 3


@needs_data
def test_the_clusters_of_real_logs_are_those_that_autodock_printed():
    found = defaultdict(dict)
    for row in screen(DATA / "screen/autodock-gpu", strict=True).poses.compute().to_pylist():
        found[row["file"]][row["position"]] = row["cluster"], row["rmsd"]
    assert len(found) == 138
    compared = 0
    for file, poses in found.items():
        with gzip.open(file, "rt") as log:
            lines = [line.split() for line in log if line.endswith("RANKING\n")]
        printed = {int(line[2]) - 1: (int(line[0]), float(line[4])) for line in lines}
        pairs = {(printed[run][0], poses[run][0]) for run in poses}
        assert printed.keys() == poses.keys()
        assert len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs}), file
        # AutoDock breaks ties by digits that it does not print, so its leaders may differ.
        leaders = {int(line[2]) - 1 for line in lines if line[1] == "1"}
        if all(poses[run][1] == 0 for run in leaders):
            compared += 1
            assert all(abs(poses[run][1] - printed[run][1]) < 0.007 for run in poses), file
    assert compared > 50


@pytest.mark.parametrize("options", [{}, {"density": 0.3}, {"min_count": 4}, {"min_count": 50}])
@pytest.mark.parametrize("shifts", [1, 4])
def test_the_octree_method_finds_each_ligands_dense_cells(tmp_path, options, shifts):
    rng, ligands = np.random.default_rng(0), {}
    for name, count in ("a", 40), ("b", 1), ("c", 25), ("d", 2):
        poses = ligand(name, count)
        noise = rng.normal(0, 0.05, (count, 6, 3))
        ligands[name] = [
            p._replace(atoms=(p.atoms + noise[n]).round(3)) for n, p in enumerate(poses)
        ]
    ligands["upright"] = [ligands["a"][0]._replace(name="upright", atoms=np.zeros((6, 3)))]
    for name, poses in ligands.items():
        write(tmp_path, f"{name}.pdbqt", text_of("pdbqt", poses))
    result = screen(tmp_path, method="octree", shifts=shifts, **options)
    summaries, all_rows = (table.to_pylist() for table in mr.compute(result.ligands, result.poses))
    for summary in summaries:
        poses = ligands[summary["ligand"]]
        points = [slopes(pose.atoms.tolist()) for pose in poses]
        usable = plain_octree(points, (-10, 10), min_count=1)["points"]
        threshold = options or {"min_count": max(-(-usable // 10), min(usable, 2), 1)}
        expected = plain_octree(points, (-10, 10), **threshold)
        if shifts > 1 and usable:
            inside = [p for p in points if max(map(abs, p)) <= 10]
            table = mr.from_table(dict(zip("xyz", np.array(inside).T, strict=True)))
            expected = cluster(table, bounds=(-10, 10), shifts=shifts, **threshold)
        rows = [row for row in all_rows if row["ligand"] == summary["ligand"]]
        sizes = Counter(row["cluster"] for row in rows if row["cluster"])
        assert sorted(sizes.values()) == sorted(cell["count"] for cell in expected["cells"])
        assert summary["clusters"] == len(sizes)
        assert summary["largest_size"] == max(sizes.values(), default=None)
        leaders = {}
        for row in sorted(rows, key=lambda row: row["energy"]):
            pose = poses[row["position"]]
            if row["cluster"]:
                leader = leaders.setdefault(row["cluster"], pose)
                (rmsd,) = distances_to(leader.atoms[None], pose.atoms, pose.types)
            assert row["rmsd"] == (pytest.approx(rmsd) if row["cluster"] else None)
        assert list(leaders) == list(range(1, len(sizes) + 1))


def test_options_of_the_other_method_are_refused(tmp_path):
    for options, message in [
        ({"shifts": 3}, "shifts= needs method='octree'"),
        ({"method": "octree", "tolerance": 1}, "tolerance= needs method='rmsd'"),
        ({"tolerance": float("nan")}, "tolerance= must be above 0"),
        ({"method": "octree", "shifts": 65}, "shifts= must be from 1 to 64"),
        ({"pool": "file"}, "pool must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            screen(tmp_path, **options)


@pytest.mark.parametrize(("count", "memory"), [(500, "200KB"), (70_000, None)])
def test_a_small_file_stays_whole_however_many_batches_it_would_fill(tmp_path, count, memory):
    write(tmp_path, "a.rows", "".join(f"p {n % 3 * 5} 0 0 {n} 0\n" for n in range(count)))
    with mr.Context(memory=memory):
        ligands = screen(tmp_path).ligands.compute()
    assert ligands.select(["poses", "clusters"]).to_pylist() == [{"poses": count, "clusters": 3}]
