"""Tests invalid arguments to combine, and the heap that holds the combiner's values."""

import random

import numpy as np
import pyarrow as pa
import pytest

import mrgraph as mr
from mrgraph._kernels.value_heap import ValueHeap


def test_mistakes_raise_when_the_graph_is_built():
    table = mr.from_table({"k": [1], "s": ["a"]})
    with pytest.raises(TypeError, match=r"sum\(s\).*string"):
        table.combine("k", total=mr.sum("s"))
    with pytest.raises(TypeError, match=r"mean\(s\).*string"):
        table.aggregate(mean=mr.mean("s"))
    with pytest.raises(KeyError, match="no column 'x'"):
        table.combine("k", total=mr.sum("x"))
    with pytest.raises(TypeError, match="takes an aggregate"):
        table.combine("k", total=sum)
    with pytest.raises(ValueError, match="both a key and an aggregate"):
        table.combine("k", k=mr.count())


def test_the_value_heap_reuses_unused_bytes_and_compacts():
    def store(group, size):
        expected[group] = chr(97 + size % 26) * size
        heap.store(np.array([group], np.uint32), pa.array([expected[group]]))

    heap, expected = ValueHeap(8192), {}
    store(0, 100), store(1, 10), store(0, 60)
    assert (heap.used, heap.unused_bytes) == (110, 40)
    store(1, 30)
    assert (heap.used, heap.unused_bytes) == (110, 20)
    r = random.Random(1)
    for _ in range(5000):
        store(r.randrange(50), r.randrange(400))
        assert heap.unused_bytes <= 8192
        assert heap.used - heap.unused_bytes == sum(map(len, expected.values()))
    offsets, data = heap.take(np.arange(50, dtype=np.uint32))
    assert data.tobytes().decode() == "".join(expected[group] for group in range(50))
    assert np.diff(offsets).tolist() == [len(expected[group]) for group in range(50)]
