"""Scores every ligand against every binding site, and prices every site at every laboratory.

    mpiexec -n 4 python examples/ligands_and_sites.py

Both reducers read the sites. They are in one shuffle space, so a single shuffle feeds both. The
data is generated from a fixed seed.
"""

import math
import random

import mrgraph as mr

rng = random.Random(7)

# A ligand has several conformers, and a site has several pockets. Each conformer or pocket is
# described by its length, width and depth.
CONFORMERS = [(f"L{n % 60:02}", [rng.uniform(4, 16) for _ in "lwd"]) for n in range(180)]
POCKETS = [(f"S{n % 8}", [rng.uniform(4, 16) for _ in "lwd"]) for n in range(16)]
# A laboratory makes several offers. Each gives the maximum pocket depth that it covers, and a fee.
OFFERS = [(f"lab{n % 5}", (rng.uniform(10, 18), rng.randrange(100, 900))) for n in range(15)]


def score(ligand, site):
    """Yields the smallest shape mismatch between a ligand's conformers and a site's pockets."""
    (ligand_name, conformers), (site_name, pockets) = ligand, site
    mismatch = min(math.dist(conformer, pocket) for conformer in conformers for pocket in pockets)
    yield site_name, (mismatch, ligand_name)


def price(site, lab):
    """Yields each offer of a laboratory that covers the site's deepest pocket."""
    (site_name, pockets), (lab_name, offers) = site, lab
    depth = max(pocket[2] for pocket in pockets)
    for max_depth, fee in offers:
        if max_depth >= depth:
            yield site_name, (fee, lab_name)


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
        for site, (mismatch, ligand) in sorted(fits.items()):
            fee, lab = prices[site]
            print(f"{site}: {ligand} fits within {mismatch:.2f}; {lab} assays it for {fee}")


if __name__ == "__main__":
    main()
