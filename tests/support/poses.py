"""Synthetic docking poses in each format, and a plain Python reference for the octree job."""

import math
import random
import statistics
from collections import Counter
from fractions import Fraction


def make_poses(count, seed=0, atoms=5):
    """Returns (atoms, energy) pairs. Every third pose has nearly the shape of the first."""
    rng = random.Random(seed)
    shape = [[rng.uniform(-9, 9) for _ in "xyz"] for _ in range(atoms)]
    poses = []
    for number in range(count):
        noise, shift = 6 if number % 3 else 0.02, rng.choice([0, 120, -150])
        placed = [[round(v + shift + rng.gauss(0, noise), 3) for v in atom] for atom in shape]
        poses.append((placed, round(rng.uniform(-12, -3), 2)))
    return poses


def slopes(atoms):
    x, y, z = zip(*atoms, strict=True)
    pairs = ((x, y), (y, z), (x, z))
    return tuple(
        statistics.linear_regression(a, b).slope if len(set(a)) > 1 else None for a, b in pairs
    )


def atom_lines(atoms, record="ATOM"):
    return [
        f"{record:6}{serial:5}  C   LIG L   1    {x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00     0.038 C"
        for serial, (x, y, z) in enumerate(atoms, 1)
    ]


def tree(atoms):
    residue = [
        "BEGIN_RES THR A 3",
        "ROOT",
        *atom_lines([(70, 1, -5)]),
        "ENDROOT",
        "END_RES THR A 3",
    ]
    first, *rest = atom_lines(atoms)
    return ["ROOT", first, "ENDROOT", "BRANCH 1 2", *rest, "ENDBRANCH 1 2", "TORSDOF 1", *residue]


def pdbqt(atoms, energy):
    return ["MODEL 1", f"REMARK VINA RESULT: {energy:9}  0.000  0.000", *tree(atoms), "ENDMDL"]


def dlg(atoms, energy):
    score = f"USER    Estimated Free Energy of Binding    = {energy:+7.2f} kcal/mol  [=(1)+(2)]"
    docked = [f"DOCKED: {line}" for line in ["MODEL 1", score, *tree(atoms), "TER", "ENDMDL"]]
    echo = atom_lines([(1, 2, 3)])[0]
    return [f"INPUT-LIGAND-PDBQT: {echo}", *docked, "MODEL 1", echo, "ENDMDL"]


def pdb(atoms, energy):
    lines = atom_lines(atoms, "HETATM")
    return ["MODEL        1", f"REMARK minimizedAffinity {energy}", *lines, "CONECT 1 2", "ENDMDL"]


def sdf(atoms, energy):
    lines = [f"{x:10.4f}{y:10.4f}{z:10.4f} C   0  0" for x, y, z in atoms]
    counts = f"{len(atoms):3}  1  0  0  0  0  0  0  0  0999 V2000"
    data = ["> <score>", "1", "", ">  <minimizedAffinity>  (1)", str(energy), ""]
    return ["", "  program", "", counts, *lines, "  1  2  1  0", "M  END", *data, "$$$$"]


def sdf_3000(atoms, energy):
    lines = [f"{n} C {x} {y} -\nM  V30 {z} 0" for n, (x, y, z) in enumerate(atoms, 1)]
    table = ["BEGIN CTAB", f"COUNTS {len(atoms)} 0 0 0 0", "BEGIN ATOM", *lines, "END ATOM"]
    head = ["name", "", "", "  0  0  0     0  0            999 V3000"]
    data = ["> <ENERGY>", str(energy), ""]
    return [*head, *(f"M  V30 {line}" for line in [*table, "END CTAB"]), "M  END", *data, "$$$$"]


def mol2(atoms, energy):
    lines = [f"{n:4} C{n}\t{x} {y} {z} C.3 1 LIG 0.1" for n, (x, y, z) in enumerate(atoms, 1)]
    lines[0] = lines[0].replace("\t", " \\\n")
    head = ["@<TRIPOS>MOLECULE", "name", f" {len(atoms)} 1", "SMALL", "NO_CHARGES", ""]
    comments = [f"##########  Grid_Score: {energy}", "##########  Grid_es_energy: 1", ""]
    return [*comments, *head, "@<TRIPOS>ATOM", *lines, "@<TRIPOS>BOND", "1 1 2 1"]


def rows(atoms, energy):
    return [" ".join(map(str, ["pose_1", *(v for atom in atoms for v in atom), energy, 2.5]))]


WRITERS = {
    "poses.pdbqt": pdbqt,
    "poses.dlg": dlg,
    "poses.pdb": pdb,
    "poses.sdf": sdf,
    "v3000.SDF": sdf_3000,
    "poses.mol2": mol2,
    "poses.rows": rows,
}


def pose_text(name, poses):
    return "".join(f"{line}\n" for pose in poses for line in WRITERS[name](*pose))


def key_of(point, low, high, depth):
    """Returns the point's octree key, or None if the point is out of bounds or has a null."""
    if not all(v is not None and a <= v <= b for v, a, b in zip(point, low, high, strict=True)):
        return None
    low, high, key = list(low), list(high), ""
    for _ in range(depth):
        digit = 0
        for axis, value in enumerate(point):
            middle = (low[axis] + high[axis]) / 2
            digit += (value > middle) << axis
            (low if value > middle else high)[axis] = middle
        key += str(digit)
    return key


def plain_octree(points, bounds, depth=15, density=None, min_count=None):
    """Returns the expected result by trying every level. `bounds` is two numbers or two corners."""
    low, high = ([end] * 3 if isinstance(end, int | float) else end for end in bounds)
    keys = [key for point in points if (key := key_of(point, low, high, depth)) is not None]
    least = min_count or max(math.ceil(Fraction(str(density)) * len(keys)), 1)
    for level in range(depth, -1, -1):
        counts = Counter(key[:level] for key in keys)
        if dense := sorted((-count, key) for key, count in counts.items() if count >= least):
            break
    cells = []
    for count, key in dense:
        corners = [list(low), list(high)]
        for digit in map(int, key):
            for axis in range(3):
                corners[not digit >> axis & 1][axis] = (corners[0][axis] + corners[1][axis]) / 2
        cells.append({"key": key, "count": -count, "low": corners[0], "high": corners[1]})
    skipped = len(points) - len(keys)
    return {
        "points": len(keys),
        "skipped": skipped,
        "min_count": least,
        "level": level,
        "cells": cells,
    }


def ways(size):
    """Returns (ranks, block size) pairs to read with. The last one splits about every 4 bytes."""
    return [(1, 1), (2, 7), (3, 100), (8, 1 << 20), (size // 4, 1 << 20)]
