"""The constants of the cost model."""

from typing import NamedTuple


class Machine(NamedTuple):
    """Seconds that one rank takes for each unit. `mrgraph calibrate` measures them all.

    The names are part of a stored format: add to them, but never change what one means.
    """

    # g: a byte sent and a byte received.
    byte: float = 1e-9
    # l: a round among two ranks.
    barrier: float = 1e-4
    # Planning, starting and measuring an operator, however little it is given.
    operator: float = 1e-4

    # A pass of a simple kernel over a row, and a byte copied.
    row: float = 1e-9
    copy: float = 3e-10
    # A record through a trivial Python function.
    call: float = 1e-7
    # A word split off, and a point's octree key.
    word: float = 4e-9
    octree_key: float = 5e-9
    # A row hashed and put with the others for its rank.
    route: float = 1e-8
    # A row added to its key's aggregates, and a key's own cost.
    combine: float = 6e-9
    key: float = 5e-8
    # A row through one pass of a sort, a row into a join's index, and a row through the join.
    sort: float = 1e-8
    build: float = 3e-8
    match: float = 1e-8

    # A byte of a file; for Parquet, a byte of decoded columns.
    read_text: float = 5e-10
    read_numbers: float = 2e-9
    read_csv: float = 4e-9
    read_json: float = 3e-8
    read_parquet: float = 1e-9
    # A byte of columns.
    write_text: float = 3e-9
    write_parquet: float = 4e-9
