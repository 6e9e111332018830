"""Two map-reduce lineages that end in a sort-merge: molecules, and their docked structures.

    mpiexec -n 4 python examples/molecules.py atoms.txt structures.txt

A line of atoms.txt is `molecule element`, and one of structures.txt is `molecule energy`.
"""

import operator
import statistics
import sys

import mrgraph as mr

MASSES = {"H": 1.008, "C": 12.011, "N": 14.007, "O": 15.999, "S": 32.06}

atoms, structures = (mr.read_text(path).map(str.split) for path in sys.argv[1:3])
# A sum can be combined as it streams. A median needs all of a key's values together.
masses = atoms.map_values(MASSES.__getitem__).combine(operator.add)
energies = structures.map_values(float).reduce(lambda _, values: statistics.median(values))
molecules = masses.merge(energies, strategy="sort").sort().compute()

if mr.rank() == 0:
    for name, (mass, energy) in molecules:
        print(f"{name} {mass:.3f} {energy:.3f}")
