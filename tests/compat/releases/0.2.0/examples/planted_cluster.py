"""Generates docking poses with a planted cluster, finds the cluster, and draws the plan.

Usage:
    mpiexec -n 2 python examples/planted_cluster.py OUT_DIR
"""

import sys
from pathlib import Path

import numpy as np

import mrgraph as mr
from mrgraph.apps.octree import cluster

POSE_COUNT = 20_000
PLANTED_EVERY = 20
DENSITY = 0.01
BOUNDS = (-10, 10)
# The coordinates of the ligand's 12 atoms, which form a random chain.
LIGAND = np.cumsum(np.random.default_rng(1).normal([0.7, 0.2, 0.1], 0.8, (12, 3)), axis=0)
# The orientation of the planted poses, as a quaternion.
PLANTED_ROTATION = np.array([0.9, 0.1, -0.3, 0.3])


def rotate_ligand(quaternion: np.ndarray) -> np.ndarray:
    """Returns the ligand's coordinates after the rotation that a quaternion describes."""
    w, *axis = quaternion / np.linalg.norm(quaternion)
    cross_matrix = np.cross(np.eye(3), axis)
    return LIGAND @ (np.eye(3) + 2 * w * cross_matrix + 2 * cross_matrix @ cross_matrix).T


def pose_text(number: int) -> str:
    """Returns one pose in AutoDock Vina's PDBQT format.

    Most poses have a random orientation. The planted ones have nearly the same orientation, and a
    lower energy.
    """
    rng = np.random.default_rng(number)
    rotation, energy = rng.normal(size=4), rng.normal(-6, 0.7)
    if number % PLANTED_EVERY == 0:
        rotation, energy = PLANTED_ROTATION + 0.005 * rotation, energy - 3
    coordinates = rotate_ligand(rotation) + rng.normal(15, 3, 3)
    atoms = (
        f"ATOM  {serial:5}  C   LIG L   1    {x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00     0.000 C\n"
        for serial, (x, y, z) in enumerate(coordinates.tolist(), 1)
    )
    return f"MODEL {number + 1}\nREMARK VINA RESULT: {energy:9.3f} 0 0\n{''.join(atoms)}ENDMDL"


def print_once(text: str) -> None:
    """Prints on rank 0 only, so that the text appears once."""
    if mr.rank() == 0:
        print(text, flush=True)


def main(out_dir: Path) -> None:
    out_dir.mkdir(parents=True, exist_ok=True)
    poses_dir = out_dir / "poses"
    lines = mr.from_sequence(range(POSE_COUNT)).map(pose_text).flat_map(str.splitlines)
    lines.to_text(poses_dir, overwrite=True)
    print_once(f"Wrote {POSE_COUNT:,} poses to {poses_dir}; one in {PLANTED_EVERY} is planted.")

    poses = mr.read_poses(poses_dir, format="pdbqt")
    clusters = cluster(poses, density=DENSITY, bounds=BOUNDS)
    print_once(
        f"On {mr.size()} ranks, the deepest level with {clusters.min_count} poses in a cell:"
    )
    for cell in clusters.cells:
        print_once(f"  level {clusters.level}, cell {cell.key}: {cell.count} poses")

    # The cell with the most poses should lie at the slopes of the planted orientation.
    x, y, z = rotate_ligand(PLANTED_ROTATION).T
    planted = np.array([np.polyfit(a, b, 1)[0] for a, b in ((x, y), (y, z), (x, z))])
    low, high = np.array(clusters.cells[0].low), np.array(clusters.cells[0].high)
    print_once(f"Slopes planted: {planted.round(3)}; found: {((low + high) / 2).round(3)}")
    if (abs(planted - (low + high) / 2) > high - low).any():
        sys.exit("The fullest cell is not at the planted cluster.")

    # A second job compares the mean energy in that cell with the mean over all poses.
    key = mr.octree_key("x", "y", "z", bounds=BOUNDS, depth=clusters.level)
    counts = poses.assign(cell=key).combine("cell", poses=mr.count(), energy=mr.mean("energy"))
    densest = counts.topk(1, "poses")
    overall = poses.aggregate(energy=mr.mean("energy"))
    cell_stats, overall_stats = mr.compute(densest, overall)
    cell_energy = cell_stats["energy"][0].as_py()
    print_once(f"Mean energy there: {cell_energy:.1f}; of all: {overall_stats['energy']:.1f}")

    plan = out_dir / "plan.svg"
    try:
        mr.visualize(densest, overall, file=plan)
    except mr.MrgraphError:  # Graphviz is not installed, and a .dot file does not need it.
        mr.visualize(densest, overall, file=(plan := plan.with_suffix(".dot")))
    print_once(f"The plan of that last job is in {plan}. For a picture of the poses, run:")
    print_once(f"  mrgraph octree {poses_dir} --format pdbqt --density {DENSITY} --plot poses.png")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
