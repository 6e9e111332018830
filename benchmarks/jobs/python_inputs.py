"""Writes the inputs of all jobs that python_jobs.py runs. A scale always gives the same bytes.

python python_inputs.py [--scale 0.5] FOLDER
"""

import argparse
from itertools import chain
from pathlib import Path

import everyday_jobs
import numpy as np
import overhead_jobs
import pyarrow as pa
import pyarrow.parquet as pq
import science_inputs


def write(stem, blocks):
    """Writes blocks that are tables as Parquet, and blocks that are lists of lines as text."""
    first = next(blocks)
    if isinstance(first, pa.Table):
        with pq.ParquetWriter(stem.with_suffix(".parquet"), first.schema) as writer:
            for table in chain([first], blocks):
                writer.write_table(table)
    else:
        with open(stem.with_suffix(".txt"), "w", encoding="utf-8") as file:
            for lines in chain([first], blocks):
                file.write("\n".join(lines) + "\n")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scale", type=float, default=0.5)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for module in everyday_jobs, science_inputs, overhead_jobs:
        for name, (count, block) in module.inputs(np.random.default_rng(1)).items():
            count = max(1, round(count * options.scale))
            write(options.folder / name, (block() for _ in range(count)))


if __name__ == "__main__":
    main()
