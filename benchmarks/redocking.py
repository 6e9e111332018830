"""Counts how often each way of choosing a pose finds the crystal pose, within 2 angstroms.

    python benchmarks/redocking.py FOLDER

For each complex, the folder has the docked poses in NAME.pdbqt.gz. Line i of NAME.rmsd is the
distance of pose i from the crystal pose.
"""

import sys
from pathlib import Path

from processes import print_table

from mrgraph.apps.screen import screen

LIMIT = 2.0
CHOICES = {
    "the best energy": ({}, "position"),
    "the leader of the largest RMSD cluster": ({}, "largest_position"),
    "the leader of the octree's fullest cell": ({"method": "octree"}, "largest_position"),
    "the same, with `--shifts 5`": ({"method": "octree", "shifts": 5}, "largest_position"),
}


def rows(folder):
    distances = {
        str(path.with_suffix(".pdbqt.gz")): list(map(float, path.read_text().split()))
        for path in folder.glob("*.rmsd")
    }
    for title, (options, column) in CHOICES.items():
        ligands = screen(folder, strict=True, **options).ligands.compute().to_pylist()
        chosen = [distances[row["file"]][row[column]] for row in ligands if row[column] is not None]
        yield title, f"{sum(distance <= LIMIT for distance in chosen)} of {len(distances)}"
    possible = sum(min(values) <= LIMIT for values in distances.values())
    yield "the pose nearest to the crystal's", f"{possible} of {len(distances)}"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print_table(["chosen pose", f"within {LIMIT:g} Å"], rows(Path(sys.argv[1]).resolve()))
