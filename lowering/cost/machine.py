"""The constants of the cost model, which describe the speed of one machine."""

from typing import NamedTuple


class Machine(NamedTuple):
    """The seconds that one rank takes for each unit of work. `mrgraph calibrate` measures them.

    The field names are keys in calibration files. Fields may be added, but the name and the meaning
    of an existing field must never change.
    """

    # Sending one byte and receiving one byte. This is g in the BSP model.
    byte: float = 1e-9
    # One round of communication between two ranks. This is l in the BSP model.
    barrier: float = 1e-4
    # The fixed cost of planning, starting and measuring one operator, whatever its input size.
    operator: float = 1e-4

    # Running a simple kernel on one row.
    row: float = 1e-9
    # Copying one byte.
    copy: float = 3e-10
    # Calling a trivial Python function on one record.
    call: float = 1e-7
    # Splitting one word off a text.
    word: float = 4e-9
    # Computing the octree key of one point.
    octree_key: float = 5e-9
    # Hashing one row and putting it in the batch for its destination rank.
    route: float = 1e-8
    # Adding one row to the aggregates of its key.
    combine: float = 6e-9
    # The extra cost of each distinct key in an aggregation.
    key: float = 5e-8
    # Moving one row through one pass of a sort.
    sort: float = 1e-8
    # Inserting one row into a join's index.
    build: float = 3e-8
    # Passing one row through a join.
    match: float = 1e-8

    # Reading one byte of a file. For Parquet, the unit is one byte of decoded columns.
    read_text: float = 5e-10
    read_numbers: float = 2e-9
    read_csv: float = 4e-9
    read_json: float = 3e-8
    read_parquet: float = 1e-9
    # Writing one byte of in-memory columns.
    write_text: float = 3e-9
    write_parquet: float = 4e-9
