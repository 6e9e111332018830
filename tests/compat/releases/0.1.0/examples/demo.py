"""Makes docking poses with a planted cluster, finds the cluster, and draws the plan.

mpiexec -n 2 python examples/demo.py OUT_DIR
"""

import sys
from pathlib import Path

import numpy as np

import mrgraph as mr
from mrgraph.apps.octree import cluster

POSES, PLANTED_EVERY, DENSITY, BOUNDS = 20_000, 20, 0.01, (-10, 10)
LIGAND = np.cumsum(np.random.default_rng(1).normal([0.7, 0.2, 0.1], 0.8, (12, 3)), axis=0)
BINDING_TURN = np.array([0.9, 0.1, -0.3, 0.3])


def turned(quaternion: np.ndarray) -> np.ndarray:
    w, *axis = quaternion / np.linalg.norm(quaternion)
    spin = np.cross(np.eye(3), axis)
    return LIGAND @ (np.eye(3) + 2 * w * spin + 2 * spin @ spin).T


def pose(number: int) -> str:
    """As AutoDock Vina writes it. The planted poses are turned nearly alike, and bind better."""
    rng = np.random.default_rng(number)
    turn, energy = rng.normal(size=4), rng.normal(-6, 0.7)
    if number % PLANTED_EVERY == 0:
        turn, energy = BINDING_TURN + 0.005 * turn, energy - 3
    atoms = (
        f"ATOM  {serial:5}  C   LIG L   1    {x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00     0.000 C\n"
        for serial, (x, y, z) in enumerate((turned(turn) + rng.normal(15, 3, 3)).tolist(), 1)
    )
    return f"MODEL {number + 1}\nREMARK VINA RESULT: {energy:9.3f} 0 0\n{''.join(atoms)}ENDMDL"


def say(text: str) -> None:
    if mr.rank() == 0:
        print(text, flush=True)


def main(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    mr.from_sequence(range(POSES)).map(pose).flat_map(str.splitlines).to_text(
        out / "poses", overwrite=True
    )
    say(f"Wrote {POSES:,} poses to {out / 'poses'}; one in {PLANTED_EVERY} is planted.")

    poses = mr.read_poses(out / "poses", format="pdbqt")
    found = cluster(poses, density=DENSITY, bounds=BOUNDS)
    say(f"On {mr.size()} ranks, the deepest level with {found.min_count} poses in a cell:")
    for cell in found.cells:
        say(f"  level {found.level}, cell {cell.key}: {cell.count} poses")

    x, y, z = turned(BINDING_TURN).T
    planted = np.array([np.polyfit(a, b, 1)[0] for a, b in ((x, y), (y, z), (x, z))])
    low, high = np.array(found.cells[0].low), np.array(found.cells[0].high)
    say(f"Slopes planted: {planted.round(3)}; found: {((low + high) / 2).round(3)}")
    if (abs(planted - (low + high) / 2) > high - low).any():
        sys.exit("The fullest cell is not at the planted cluster.")

    cells = poses.assign(cell=mr.octree_key("x", "y", "z", bounds=BOUNDS, depth=found.level))
    counts = cells.combine("cell", poses=mr.count(), energy=mr.mean("energy"))
    fullest = counts.topk(1, "poses")
    overall = poses.aggregate(energy=mr.mean("energy"))
    inside, everywhere = mr.compute(fullest, overall)
    say(f"Mean energy there: {inside['energy'][0].as_py():.1f}; of all: {everywhere['energy']:.1f}")

    plan = out / "plan.svg"
    try:
        mr.visualize(fullest, overall, file=plan)
    except mr.MrgraphError:  # Nothing here can lay out a picture.
        mr.visualize(fullest, overall, file=(plan := plan.with_suffix(".dot")))
    say(f"The plan of that last job is in {plan}. For a picture of the poses, run:")
    say(f"  mrgraph octree {out / 'poses'} --format pdbqt --density {DENSITY} --plot poses.png")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
