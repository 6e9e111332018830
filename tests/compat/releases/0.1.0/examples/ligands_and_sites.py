"""Every ligand against every binding site, and every site against every laboratory.

    mpiexec -n 4 python examples/ligands_and_sites.py

Both reducers read the sites, and one shuffle feeds both. The data is made up from a seed.
"""

import math
import random

import mrgraph as mr

rng = random.Random(7)

# A ligand has several conformers and a site several pockets: each a length, a width and a depth.
CONFORMERS = [(f"L{n % 60:02}", [rng.uniform(4, 16) for _ in "lwd"]) for n in range(180)]
POCKETS = [(f"S{n % 8}", [rng.uniform(4, 16) for _ in "lwd"]) for n in range(16)]
# A laboratory's offers: the deepest pocket that it can assay, and the price.
OFFERS = [(f"lab{n % 5}", (rng.uniform(10, 18), rng.randrange(100, 900))) for n in range(15)]


def score(ligand, site):
    (name, conformers), (target, pockets) = ligand, site
    misfit = min(math.dist(conformer, pocket) for conformer in conformers for pocket in pockets)
    yield target, (misfit, name)


def price(site, lab):
    (target, pockets), (name, offers) = site, lab
    depth = max(pocket[2] for pocket in pockets)
    for reach, fee in offers:
        if reach >= depth:
            yield target, (fee, name)


def main():
    space = mr.ShuffleSpace(
        ligand=mr.from_sequence(CONFORMERS),
        site=mr.from_sequence(POCKETS),
        lab=mr.from_sequence(OFFERS),
    )
    best = space.reduce(score, "ligand", "site").combine(min)
    cheapest = space.reduce(price, "site", "lab").combine(min)
    fits, prices = map(dict, mr.compute(best, cheapest))
    if mr.rank() == 0:
        for site, (misfit, ligand) in sorted(fits.items()):
            fee, lab = prices[site]
            print(f"{site}: {ligand} fits within {misfit:.2f}; {lab} assays it for {fee}")


if __name__ == "__main__":
    main()
