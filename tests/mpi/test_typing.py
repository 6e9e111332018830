"""The schemas that nodes state, against what runs on several ranks, some of them empty."""

from collections import Counter

from random_schemas import check_random_graph

from harness import on_ranks


@on_ranks(2, 3)
def test_random_graphs_have_the_schemas_that_they_state():
    assert sum(map(check_random_graph, range(100, 115)), Counter()).total() >= 40
