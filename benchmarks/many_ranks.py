"""Tests on a small machine how mrgraph behaves with many ranks.

First, one process does the work of one rank in a large shuffle, without a network. It hashes,
splits, encodes and packs its rows. It then unpacks and concatenates the same number of rows.

Second, word count and octree clustering run on 64 ranks. They must give the same answers as on 1.
"""

import tempfile
import time
from pathlib import Path

import inputs
import numpy as np
from processes import measure, print_table, python_command
from run import read_answer

from mrgraph.data import columns, keys, wire
from mrgraph.data.batch import BATCH_ROWS, Batch, Coalescer
from mrgraph.runtime.algorithms.shuffling import scatter, shuffle_coalescer
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.memory.budget import Budget
from mrgraph.runtime.transport.frames import Inbox, Outbox
from mrgraph.settings import Settings, send_buffer

RANKS, RANKS_PER_HOST, MEMORY = 64, 48, 2 << 30
ROWS = 8 << 20


def answers(ranks):
    words, points = inputs.words(1_000_000, 10_000_000), inputs.points(".txt", 1 << 21)
    with tempfile.TemporaryDirectory(dir=inputs.FOLDER) as folder:
        out = Path(folder, "out")
        measure(python_command("-m", "mrgraph", "wordcount", words, "--output", out, ranks=ranks))
        cells = measure(
            python_command("-m", "mrgraph", "octree", points, "--density", 0.001, ranks=ranks)
        )
        return read_answer("", out), cells.stdout


def time_shuffle(ranks):
    hosts = tuple(rank // RANKS_PER_HOST for rank in range(ranks))
    env = Environment(0, ranks, Settings(), Budget(MEMORY), send_buffer(Settings(), hosts, MEMORY))
    numbers = columns.from_numbers(np.arange(ROWS))
    outgoing, incoming, outbox = shuffle_coalescer(env), Coalescer(1 << 17), Outbox(ranks)
    inbox = Inbox(lambda source, tag, payload: list(incoming.add(wire.decode(payload))))
    rounds, rows, packing, unpacking = 0, 0, 0.0, 0.0
    for piece in Batch({"key": numbers, "value": numbers}).pieces(MEMORY, BATCH_ROWS):
        start = time.perf_counter()
        for batch in outgoing.add(piece):
            for part in scatter(batch, keys.buckets([batch["key"]], ranks), ranks):
                outbox.add(part.destinations, 0, wire.encode(part))
            sizes = list(outbox.sizes)
            packed = outbox.pack(sizes)
            middle = time.perf_counter()
            inbox.unpack(memoryview(packed), sizes)
            packing += middle - start
            unpacking += time.perf_counter() - middle
            rounds, rows = rounds + 1, rows + batch.rows
    times = (f"{1e3 * seconds / rounds:.1f}" for seconds in (packing, unpacking))
    return [
        f"{ranks:,}",
        f"{rows // rounds:,}",
        *times,
        f"{1e9 * (packing + unpacking) / rows:.0f}",
    ]


if __name__ == "__main__":
    titles = ["destinations", "rows per round", "packing, ms", "unpacking, ms", "ns per row"]
    print_table(titles, map(time_shuffle, (2, 64, 1536)))
    assert answers(RANKS) == answers(1), f"The answers on {RANKS} ranks and on 1 rank differ."
    print(f"\nThe answers on {RANKS} ranks and on 1 rank are the same.")
