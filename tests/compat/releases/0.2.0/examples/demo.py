"""Makes up the results of a small virtual screen, for `mrgraph screen` to analyse.

Each ligand gets a file in AutoDock Vina's format. Three are made to bind: most of their poses
agree, at a low energy. As in a real folder, one file is cut off and one is empty.

Usage:
    python examples/demo.py FOLDER
    mrgraph screen FOLDER --output hits -n 2
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np

import mrgraph as mr

LIGANDS, POSES = 500, 20
BINDERS = (42, 137, 404)
CUT_OFF, EMPTY = 7, 300
ATOM_TYPES = ["C", "C", "A", "A", "A", "N", "OA", "HD"]


def placed_at_random(shape: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns a ligand's coordinates, turned at random and moved somewhere in the pocket."""
    rotation = np.linalg.qr(rng.normal(size=(3, 3))).Q
    return shape @ (rotation * np.linalg.det(rotation)) + rng.normal(15, 2, 3)


def model(number: int, name: str, energy: float, types: list[str], atoms: np.ndarray) -> str:
    """Returns one pose as a model of a PDBQT file."""
    lines = [f"MODEL {number}", f"REMARK VINA RESULT: {energy:9.3f} 0 0", f"REMARK  Name = {name}"]
    lines.append("ROOT")
    for serial, (type, (x, y, z)) in enumerate(zip(types, atoms.tolist(), strict=True), 1):
        start = f"ATOM  {serial:5}  {type[0].replace('A', 'C')}   UNL     1    "
        lines.append(f"{start}{x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00     0.000 {type}")
    return "\n".join([*lines, "ENDROOT", "TORSDOF 0", "ENDMDL", ""])


def write_ligand(folder: Path, ligand: int) -> None:
    rng, is_binder = np.random.default_rng(ligand), ligand in BINDERS
    name = f"{'binder' if is_binder else 'decoy'}-{ligand:03}"
    types = rng.choice(ATOM_TYPES, rng.integers(12, 30)).tolist()
    # The ligand is a random chain, with bonds of 1.5 angstroms.
    bonds = rng.normal([0.8, 0, 0], 0.7, (len(types), 3))
    shape = np.cumsum(1.5 * bonds / np.linalg.norm(bonds, axis=1, keepdims=True), axis=0)
    modes = [placed_at_random(shape - shape.mean(axis=0), rng) for _ in range(8)]
    energies = rng.normal(-2.5 - 0.12 * len(types), 0.6, len(modes))
    if is_binder:
        energies[0] = rng.normal(-10, 0.5)
    models = []
    for number in range(1, POSES + 1):
        mode = 0 if is_binder and rng.random() < 0.7 else rng.integers(len(modes))
        atoms = modes[mode] + rng.normal(0, 0.3, 3)
        models.append(model(number, name, energies[mode] + rng.exponential(0.2), types, atoms))
    length = {CUT_OFF: len(models[0]) * 5 // 2, EMPTY: 0}.get(ligand)
    (folder / f"{name}_out.pdbqt").write_text("".join(models)[:length])


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    mr.from_sequence(range(LIGANDS)).map(partial(write_ligand, folder)).count().compute()
    if mr.rank() == 0:
        print(f"Wrote {LIGANDS} made-up docking results to {folder}. {len(BINDERS)} ligands bind.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
