"""Multiplies two matrices in blocks, by pairing every block row of A with every block column of B.

    mpiexec -n 4 python examples/matrix_product.py A.npy B.npy C.npy [--block 256]

Each rank reads only its share of the blocks. If p ranks form a square grid, each block is sent to
sqrt(p) of them.
"""

import argparse
from itertools import product

import numpy as np

import mrgraph as mr


def read_blocks(path, block_size):
    """Returns a Bag with `((first row, first column), block)` for each block of a .npy matrix."""
    rows, columns = np.load(path, mmap_mode="r").shape

    def read(corners):
        matrix = np.load(path, mmap_mode="r")
        for i, j in corners:
            yield (i, j), np.array(matrix[i : i + block_size, j : j + block_size])

    corners = list(product(range(0, rows, block_size), range(0, columns, block_size)))
    return mr.from_sequence(corners).map_partitions(read)


def multiply(row, column):
    """Yields the block of the product that one block row and one block column determine."""
    (i, row_blocks), (j, column_blocks) = row, column
    column_blocks = dict(column_blocks)
    yield (i, j), sum(block @ column_blocks[k] for k, block in row_blocks)


def main():
    parser = argparse.ArgumentParser(description="Writes the product of two matrices.")
    for name in "abc":
        parser.add_argument(name, help="a .npy file")
    parser.add_argument("--block", type=int, default=256, help="the side of a block")
    options = parser.parse_args()
    a, b = (np.load(path, mmap_mode="r") for path in (options.a, options.b))
    if a.shape[1] != b.shape[0]:
        parser.error(f"cannot multiply matrices of the shapes {a.shape} and {b.shape}")

    # The blocks of A are keyed by their row, and the blocks of B by their column.
    a_blocks, b_blocks = (read_blocks(path, options.block) for path in (options.a, options.b))
    space = mr.ShuffleSpace(
        row=a_blocks.starmap(lambda corner, block: (corner[0], (corner[1], block))),
        column=b_blocks.starmap(lambda corner, block: (corner[1], (corner[0], block))),
    )
    result = space.reduce(multiply, "row", "column").compute(root=0)
    if mr.rank() == 0:
        c = np.zeros((a.shape[0], b.shape[1]), np.result_type(a, b))
        for (i, j), block in result:
            c[i : i + options.block, j : j + options.block] = block
        np.save(options.c, c)


if __name__ == "__main__":
    main()
