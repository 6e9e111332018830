"""A blocked matrix product: every block row of A against every block column of B.

    mpiexec -n 4 python examples/matrix_product.py A.npy B.npy C.npy [--block 256]

Each rank reads only its share of the blocks. On a square grid of p ranks, a block is sent to the
square root of p of them.
"""

import argparse
from itertools import product

import numpy as np

import mrgraph as mr


def blocks(path, side):
    """`((first row, first column), block)` for each block of the matrix in a file."""
    rows, columns = np.load(path, mmap_mode="r").shape

    def read(corners):
        matrix = np.load(path, mmap_mode="r")
        for i, j in corners:
            yield (i, j), np.array(matrix[i : i + side, j : j + side])

    corners = list(product(range(0, rows, side), range(0, columns, side)))
    return mr.from_sequence(corners).map_partitions(read)


def multiply(row, column):
    (i, left), (j, right) = row, column
    right = dict(right)
    yield (i, j), sum(block @ right[k] for k, block in left)


def main():
    parser = argparse.ArgumentParser(description="Writes the product of two matrices.")
    for name in "abc":
        parser.add_argument(name, help="a .npy file")
    parser.add_argument("--block", type=int, default=256, help="the side of a block")
    options = parser.parse_args()
    a, b = (np.load(path, mmap_mode="r") for path in (options.a, options.b))
    if a.shape[1] != b.shape[0]:
        parser.error(f"cannot multiply matrices of the shapes {a.shape} and {b.shape}")

    space = mr.ShuffleSpace(
        row=blocks(options.a, options.block).starmap(lambda at, x: (at[0], (at[1], x))),
        column=blocks(options.b, options.block).starmap(lambda at, x: (at[1], (at[0], x))),
    )
    result = space.reduce(multiply, "row", "column").compute(root=0)
    if mr.rank() == 0:
        c = np.zeros((a.shape[0], b.shape[1]), np.result_type(a, b))
        for (i, j), block in result:
            c[i : i + options.block, j : j + options.block] = block
        np.save(options.c, c)


if __name__ == "__main__":
    main()
