"""Long kernel calls release the GIL, other calls keep it, and concurrent calls are correct."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import cache
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from mrgraph._kernels import (
    accumulate,
    columns,
    dense_set,
    key_buckets,
    key_index,
    key_order,
    lines,
    numbers,
    octree,
    packing,
    poses,
    sorted_runs,
    text,
    value_heap,
)

# LONG is above every kernel's threshold for releasing the GIL, and SHORT is below it.
LONG, SHORT = 1 << 17, 100
ATOM = b"ATOM      1  C   LIG L   1       1.000   2.500  +3e+00\n"


def fallback(value, depth):
    """Stands in for the Python key encoder."""
    return b"\xc8" + repr(value).encode()


def array(type, *buffers):
    """Builds an array without `pa.array`, which is slow because it imports pandas."""
    rows = len(buffers[0]) - (len(buffers) == 2)
    return pa.Array.from_buffers(type, rows, [None, *map(pa.py_buffer, buffers)])


class Exported:
    """An array that is exported in advance, because pyarrow itself releases the GIL to export."""

    def __init__(self, array):
        self._capsules, self._last = array.__arrow_c_array__(), array[-1].as_py()

    def __arrow_c_array__(self):
        return self._capsules

    def __getitem__(self, row):
        """In these tests, only the last row goes to the fallback encoder."""
        return SimpleNamespace(as_py=lambda: self._last)


def updated(kernel, states, *arguments):
    kernel(states, *arguments)
    return states


def parsed_poses(text):
    rows = poses.Rows(["x", "coordinates"])
    poses.parser_for("pdb").parse(text, rows)
    return [rows.take()[name] for name in ("x", "coordinates")]


@cache
def calls(rows):
    """Maps each kernel's name to a function that calls it, and releases the GIL nowhere else."""
    integers = np.arange(rows) * 7919 % 1000
    groups, floats = integers.astype(np.uint32), integers / 8
    ints, reals = array(pa.int64(), integers), array(pa.float64(), floats)
    strings = ints.cast(pa.string())
    encoded = array(pa.binary(), *key_order.encode([ints.sort()], fallback, [False]))
    ints, reals, strings, encoded = map(Exported, (ints, reals, strings, encoded))
    block, pdb = b"1.5 nan +2e400 4\r\n" * rows, (ATOM * 15 + b"END\n") * (rows // 256)
    numeric, wanted = b"1.5 nan +2e400\n" * (rows // 7), np.ones(3, bool)
    dense, index = dense_set.DenseSet(integers, 0, 1000), key_index.KeyIndex()
    heap = value_heap.ValueHeap(64)
    index.insert([ints], fallback)
    heap.store(groups, strings)
    runs = packing.Runs([64, 0], 1)
    runs.add([ints, strings], np.array([0, rows]))
    blocks = [runs.pack(0, 0, rows)[0]] * 2
    return {
        "count": lambda: updated(accumulate.count, np.array([0] * 1000), groups),
        "count bytes": lambda: accumulate.count_low_bytes(np.array([0] * 1000, np.uint8), groups),
        "add": lambda: updated(accumulate.add_floats, np.array([0.0] * 1000), groups, floats),
        "take numbers": lambda: columns.take_native(ints, groups),
        "take strings": lambda: columns.take_native(strings, groups),
        "dense set": lambda: len(dense_set.DenseSet(integers, 0, 1000)),
        "dense find": lambda: dense.find(integers),
        "hashes": lambda: key_buckets.hashes([reals], fallback),
        "buckets": lambda: key_buckets.buckets([strings], fallback, 7, 0),
        "group rows": lambda: key_buckets.group_rows(groups, 1000),
        "insert": lambda: key_index.KeyIndex().insert([strings], fallback),
        "find": lambda: index.find([ints], fallback),
        "split found": lambda: key_index.split_found(groups),
        "sort": lambda: key_order.sort_order([ints], fallback, [True]),
        "encode": lambda: key_order.encode([ints], fallback, [True]),
        "search": lambda: key_order.search([ints], fallback, [False], [b"\x88", b"\x8c"]),
        "match": lambda: sorted_runs.match(encoded, encoded, encoded),
        "pack": lambda: runs.pack(0, 0, rows),
        "unpack": lambda: packing.unpack(blocks, [64, 0]),
        "join": lambda: lines.join([strings], lines.Style.quoted, ","),
        "numbers": lambda: numbers.parse(numeric, wanted, ".", b"#"),
        "octree": lambda: octree.keys(floats, floats, floats, [0.1] * 3, [99.0] * 3, 9),
        "poses": lambda: parsed_poses(pdb),
        "words": lambda: text.split_words(strings),
        "utf8": lambda: text.valid_utf8_length(block),
        "count records": lambda: text.count_records(block, b"\n", 1),
        "split records": lambda: text.split_records(block, b"\n", 1)[0],
        "crlf": lambda: text.crlf_to_lf(block),
        "csv": lambda: text.csv_rows(block, ord(","), ord('"'), False),
        "heap store": lambda: value_heap.ValueHeap(64).store(groups, strings),
        "heap take": lambda: heap.take(groups),
    }


def comparable(result):
    if isinstance(result, tuple | list):
        return [comparable(part) for part in result]
    return result.tobytes() if isinstance(result, np.ndarray) else result


def lets_another_thread_run(call, attempts):
    """With a huge switch interval, the other thread can run only if `call` releases the GIL."""
    gate, ran = threading.Lock(), []
    thread = threading.Thread(target=lambda: ran.append(gate.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        with gate:
            thread.start()
        # The system may not schedule the other thread during the first calls.
        for _ in range(attempts):
            call()
            if ran:
                return True
        return False
    finally:
        thread.join()
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("name", calls(SHORT))
def test_only_long_calls_release_the_gil(name):
    assert lets_another_thread_run(calls(LONG)[name], attempts=5000)
    assert not lets_another_thread_run(calls(SHORT)[name], attempts=100)


def test_keys_that_need_python_keep_the_gil():
    rows, seen = LONG // 4, []

    def recording(value, depth):
        seen.append(value)
        return fallback(value, depth)

    floats, decimals = np.ones(rows), np.zeros((rows, 2), np.int64)
    floats[-1], decimals[-1, 1] = -(2.0**66), 4 * 100
    for column in (
        [1] * (rows - 1) + [2**66],
        Exported(array(pa.float64(), floats)),
        Exported(array(pa.decimal128(38, 2), decimals)),
    ):
        key_buckets.hashes([column], recording)
        assert not lets_another_thread_run(lambda c=column: key_buckets.hashes([c], fallback), 5)
    assert seen == [2**66, -(2.0**66), Decimal(2**66)]


def test_errors_raised_without_the_gil_reach_the_caller():
    groups = np.zeros(LONG, np.uint32)
    with pytest.raises(ValueError, match="out of range"):
        key_buckets.group_rows(groups, 0)
    with pytest.raises(OverflowError, match="38 digits"):
        accumulate.add_decimals(np.zeros(2, np.uint64), groups, np.full(2 * LONG, 2**62, np.uint64))
    with pytest.raises(TypeError, match="cast"):
        lines.join([array(pa.date32(), groups)], lines.Style.unquoted, ",")
    good = ATOM * (LONG // 16)
    assert poses.parser_for("pdb").parse(good + b"ATOM\n", poses.Rows(["x"]))[0] == len(good)


def test_concurrent_calls_give_the_same_results():
    with ThreadPoolExecutor(2) as pool:
        for name, call in calls(LONG).items():
            expected = comparable(call())
            for future in [pool.submit(call), pool.submit(call)]:
                assert comparable(future.result()) == expected, name


def test_calls_on_one_object_run_one_at_a_time():
    index, heap, parser = key_index.KeyIndex(), value_heap.ValueHeap(0), poses.parser_for("pdb")
    rows, start = LONG // 4, threading.Barrier(4)

    def work(part):
        integers = np.arange(part * rows, (part + 1) * rows)
        keys, own = array(pa.int64(), integers), integers.astype(np.uint32)
        strings = keys.cast(pa.string())
        start.wait(60)
        groups, _ = index.insert([keys], fallback)
        assert (index.find([keys], fallback) == groups).all()
        heap.store(own, strings)
        assert array(pa.string(), *heap.take(own)).equals(strings)
        found = poses.Rows(["x"])
        assert parser.parse((ATOM + b"END\n") * 5000, found) is None and len(found) == 5000
        return groups

    with ThreadPoolExecutor(4) as pool:
        groups = np.concatenate(list(pool.map(work, range(4))))
    assert (np.sort(groups) == np.arange(4 * rows)).all()
