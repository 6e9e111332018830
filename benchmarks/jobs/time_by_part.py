"""Runs an mrgraph command, and prints the mean seconds that a rank spent on each part of it.

mpiexec -n 2 python time_by_part.py wordcount INPUT --output OUT_DIR
"""

import contextlib
import io
import json
import sys
from collections import Counter

import mrgraph as mr
import mrgraph.cli

PART_OF_OPERATOR = {
    "Scan": "reading",
    "Map": "mapping",
    "Combiner": "hashing",
    "Combine": "hashing",
    "Exchange": "packing",
    "WritePart": "output",
    "Publish": "output",
    "Store": "output",
    "Gather": "output",
}


def seconds_by_part(history):
    seconds = Counter()
    for entry in history.entries:
        measures = entry.measures
        seconds["in runs"] += measures.seconds
        seconds["packing"] += measures.supersteps["seconds_exchanging"].mean(axis=0).sum()
        seconds["waiting"] += measures.supersteps["seconds_waiting"].mean(axis=0).sum()
        operator_seconds = measures.operators["seconds"].mean(axis=0)
        for vertex, spent in zip(entry.outline.vertices, operator_seconds, strict=True):
            if vertex.kind in PART_OF_OPERATOR:
                seconds[PART_OF_OPERATOR[vertex.kind]] += spent
    return seconds


if __name__ == "__main__":
    with contextlib.redirect_stdout(io.StringIO()):
        if status := mrgraph.cli.main():
            sys.exit(status)
    if mr.rank() == 0:
        print(json.dumps(seconds_by_part(mr.last_run()._history)))
