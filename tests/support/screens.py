"""Synthetic virtual screens, and a plain reference for what `mrgraph screen` makes of them."""

import contextlib
import csv
import io
import math
import tarfile
from collections import defaultdict
from typing import NamedTuple

import docked
import numpy as np

import mrgraph as mr
from mrgraph import cli


class Pose(NamedTuple):
    name: str
    energy: float | None
    types: tuple
    atoms: np.ndarray


def ligand(name, count, seed=0, atoms=6, modes=4):
    """Returns poses that lie around a few modes, at all distances. Some energies are equal."""
    rng = np.random.default_rng([seed, *name.encode()])
    types = ("C", *rng.choice(["C", "C", "N", "O", "Cl"], atoms - 1).tolist())
    shape = np.array([atom.point for atom in docked.chain(atoms, seed=seed)])
    rotations = np.linalg.qr(rng.normal(size=(modes, 3, 3))).Q
    centres = shape @ rotations + rng.normal(20, 2, (modes, 1, 3))
    placed = rng.choice(centres, count) + rng.normal(0, 0.9, (count, 1, 3))
    energies = rng.normal(-6, 1, count).round(1).tolist()
    return [Pose(name, e, types, a.round(3)) for e, a in zip(energies, placed, strict=True)]


def _atoms(pose):
    pairs = enumerate(zip(pose.atoms.tolist(), pose.types, strict=True))
    return [docked.Atom(tuple(point), type, type, is_bonded=n > 0) for n, (point, type) in pairs]


def _pdbqt(pose):
    score = "" if pose.energy is None else f"REMARK VINA RESULT: {pose.energy} 0 0\n"
    return docked.model(docked.tree(_atoms(pose)), f"{score}REMARK  Name = {pose.name}\n")


def _pdb(pose):
    score = "" if pose.energy is None else f"REMARK minimizedAffinity {pose.energy}\n"
    return docked.model(docked.atom_lines(_atoms(pose)), f"COMPND    {pose.name}\n{score}")


def _dlg(pose):
    score = f"USER    Estimated Free Energy of Binding    = {pose.energy:+7.2f} kcal/mol\n"
    return docked.log(docked.model(docked.tree(_atoms(pose)), score))


def _sdf(pose):
    data = {"id": 1} if pose.energy is None else {"minimizedAffinity": pose.energy}
    return pose.name + docked.sdf(_atoms(pose), data=data).removeprefix("name")


def _mol2(pose):
    head = docked.comments({"Name": "x"} if pose.energy is None else {"Grid_Score": pose.energy})
    atoms = [atom._replace(type=f"{atom.type}.3".replace("Cl.3", "Cl")) for atom in _atoms(pose)]
    return docked.mol2(atoms, head=head).replace("\nname\n", f"\n{pose.name}\n")


_WRITERS = {"pdbqt": _pdbqt, "pdb": _pdb, "dlg": _dlg, "sdf": _sdf, "mol2": _mol2}
FORMATS = list(_WRITERS)


def text_of(format, poses):
    """Returns a file's text. A log holds one ligand."""
    text = "".join(map(_WRITERS[format], poses))
    if format != "dlg":
        return text
    head = f"Number of runs:    {len(poses)}\n\nLigand name:    in/{poses[0].name}\n\n"
    return f"{head}{text}\n    CLUSTERING HISTOGRAM\n\nRun time 0.5 sec\n"


def write_tar(path, members, mode="w"):
    with tarfile.open(path, mode) as archive:
        for name, data in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(data := data.encode() if isinstance(data, str) else data)
            archive.addfile(header, io.BytesIO(data))
    return path


def distances_to(leaders, atoms, types):
    """Returns the distance from one pose to each of several, which have the same types."""
    squares = sum((atoms[None, :, None, n] - leaders[:, None, :, n]) ** 2 for n in range(3))
    is_same = np.equal.outer(types, types)
    return np.sqrt(np.where(is_same, squares, np.inf).min(axis=2).mean(axis=1))


def plain_clusters(atoms, types, tolerance=2.0):
    """Returns each pose's cluster, from 0, and its distance to the leader. The best come first."""
    leaders, found = [], []
    for number, pose in enumerate(atoms):
        distances = distances_to(atoms[leaders], pose, types)
        if len(near := np.flatnonzero(distances < tolerance)):
            found.append((int(near[0]), float(distances[near[0]])))
        else:
            found.append((len(leaders), 0.0))
            leaders.append(number)
    return found


def plain_screen(files, pool=None, tolerance=2.0):
    """Returns the rows of the ligands and of the poses, given the poses of each file."""
    groups = defaultdict(list)
    for file, poses in files.items():
        for position, pose in enumerate(poses):
            key = {None: (file, pose.name), "name": pose.name, "all": 0}[pool]
            energy = math.inf if pose.energy is None else pose.energy
            groups[key].append((energy, str(file), position, pose))
    ligands, rows = [], []
    for group in groups.values():
        group.sort(key=lambda member: member[:3])
        _, file, position, best = group[0]
        found = plain_clusters(np.array([m[3].atoms for m in group]), best.types, tolerance)
        clusters = [cluster for cluster, _ in found]
        largest = max(set(clusters), key=lambda cluster: (clusters.count(cluster), -cluster))
        _, _, largest_position, largest_leader = group[clusters.index(largest)]
        efficiency = None if best.energy is None else best.energy / len(best.types)
        ligands.append(
            (
                *(best.name, file, len(group), len(best.types), max(clusters) + 1),
                *(best.energy, efficiency, position, clusters.count(0)),
                *(clusters.count(largest), largest_leader.energy, largest_position),
            )
        )
        for (_, file, position, pose), (cluster, rmsd) in zip(group, found, strict=True):
            rows.append((best.name, file, position, pose.energy, cluster + 1, rmsd))
    ligands.sort(key=lambda row: (math.inf if row[5] is None else row[5], *row[:2]))
    return ligands, sorted(rows, key=lambda row: row[1:3])


def tuples(table):
    return [tuple(row.values()) for row in table.to_pylist()]


def assert_poses_equal(table, expected):
    found = sorted(tuples(table), key=lambda row: row[1:3])
    assert [row[:5] for row in found] == [row[:5] for row in expected]
    np.testing.assert_allclose([row[5] for row in found], [row[5] for row in expected], atol=1e-9)


def command(*words):
    """Collective. Runs the screen command, and returns rank 0's status, stdout and stderr."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = cli.main(["screen", *map(str, words)])
    return mr.from_local([(status, out.getvalue(), err.getvalue())]).compute()[0]


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
