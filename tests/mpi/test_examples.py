"""The PageRank example over many rounds on several ranks."""

import gc
import runpy

import numpy as np
from locations import EXAMPLES

import mrgraph as mr
from harness import on_ranks
from mrgraph.driver.current import current_engine


@on_ranks(3)
def test_fifty_rounds_of_pagerank_leave_the_edges_in_place_and_do_not_grow():
    pagerank, count = runpy.run_path(str(EXAMPLES / "pagerank.py")), 100
    ends = np.random.default_rng(0).integers(count, size=(2, 20_000))
    rounds, objects = [], []
    with mr.Context():
        edges, nodes = pagerank["prepare"](mr.from_table({"from": ends[0], "to": ends[1]}))
        moved = [sum(rows) for rows, _ in mr.last_run().rows_by_rank("Exchange")]
        assert sum(rows >= ends.shape[1] for rows in moved) == 1
        ranks = nodes.assign(rank=1 / count)
        for number in range(50):
            ranks = pagerank["step"](edges, nodes, ranks, count)
            engine = current_engine()
            assert mr.last_run().shuffles == 1 and mr.last_run().bytes_sent < ends.nbytes / 10
            rounds.append((len(engine.last_entry.outline.vertices), engine.budget.spooled))
            if number in (29, 49):
                gc.collect()
                objects.append(len(gc.get_objects()))
    assert len(set(rounds[1:])) == 1
    assert objects[1] - objects[0] < 1000
