"""Prints each molecule's mass and median docking energy, by joining two map-reduce pipelines.

    mpiexec -n 4 python examples/molecules.py atoms.txt structures.txt

Each line of atoms.txt is `molecule element`, and each line of structures.txt is `molecule energy`.
The two results are joined with a sort-merge join.
"""

import operator
import statistics
import sys

import mrgraph as mr

ATOMIC_MASSES = {"H": 1.008, "C": 12.011, "N": 14.007, "O": 15.999, "S": 32.06}

atoms, structures = (mr.read_text(path).map(str.split) for path in sys.argv[1:3])
# A sum can be updated one value at a time, so it uses `combine`. A median needs all of a key's
# values together, so it uses `reduce`.
masses = atoms.map_values(ATOMIC_MASSES.__getitem__).combine(operator.add)
energies = structures.map_values(float).reduce(lambda _, values: statistics.median(values))
molecules = masses.merge(energies, strategy="sort").sort().compute()

if mr.rank() == 0:
    for name, (mass, energy) in molecules:
        print(f"{name} {mass:.3f} {energy:.3f}")
