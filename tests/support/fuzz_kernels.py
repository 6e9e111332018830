"""Feeds every kernel random and damaged input: fuzz_kernels.py [SEED] [ROUNDS]

`make fuzz` runs it on a build with AddressSanitizer and UBSan, which end the process at any fault.
Buffers are exactly as long as their contents, so that a read past the end is seen.
"""

import contextlib
import functools
import random
import sys
from datetime import date
from decimal import Decimal

import docked
import numpy as np
import pyarrow as pa
from poses import WRITERS, make_poses, pose_text

from mrgraph._kernels import (
    accumulate,
    asof,
    checksum,
    chunk_filters,
    comoments,
    csv,
    decimals,
    dense_set,
    json,
    key_filter,
    lines,
    numbers,
    octree,
    packing,
    perfect_hash,
    poses,
    rmsd,
    running_sums,
    selection,
    sorted_runs,
    text,
    thrift,
    value_heap,
)
from mrgraph._kernels.columns import set_bits
from mrgraph.data import columns, keys
from mrgraph.data.batch import Batch
from mrgraph.runtime.memory import packed

LETTERS = 'ab \t\n\r",;\0\1é\x85\u2003日\U0001f600'
NUMBERS = ["1", "-2.5", "1e308", "1D-400", "9" * 25, ".5", "1.5-103", "nan", "e", "#", "\n", "-"]
EDGES = [0, 1, -1, 2**31, 2**53 + 1, 2**58, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.1, 1e300, 5e-324, 2.0**66, float("inf"), float("nan")]


def exact_size_buffer(data):
    return np.frombuffer(data, np.uint8).copy()


def random_length(rng):
    return rng.choice([0, 1, 7, 8, 9, 63, 64, 65, rng.randrange(700)])


def random_text(rng, size=None):
    return "".join(rng.choices(LETTERS, k=rng.randrange(20) if size is None else size))


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.randrange(4)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 30, 10**6])] = rng.randbytes(rng.randrange(3))
    return bytes(data)


def random_array(rng, rows):
    type, draw = rng.choice(
        [
            (pa.int64(), lambda: rng.choice(EDGES)),
            (pa.int8(), lambda: rng.randrange(-128, 128)),
            (pa.uint64(), lambda: rng.choice(EDGES) % 2**64),
            (pa.float64(), lambda: rng.choice([*FLOATS, rng.gauss(0, 99)])),
            (pa.float32(), rng.random),
            (pa.bool_(), lambda: rng.random() < 0.5),
            (pa.string(), lambda: random_text(rng)),
            (pa.string(), lambda: random_text(rng, 2)),
            (pa.large_binary(), lambda: rng.randbytes(rng.randrange(20))),
            (pa.date32(), lambda: date.fromordinal(rng.randrange(1, 10**6))),
            (pa.timestamp("ns"), lambda: rng.choice(EDGES)),
            (pa.decimal128(30, 4), lambda: Decimal(rng.choice(EDGES)).scaleb(-4)),
        ]
    )
    nulls, skipped = rng.choice([0, 0, 0.2]), rng.randrange(3)
    array = pa.array(
        [None if rng.random() < nulls else draw() for _ in range(skipped + rows)], type
    )
    return with_exact_size_buffers(array)[skipped:]


def with_exact_size_buffers(array):
    buffers = [b and pa.py_buffer(exact_size_buffer(b.to_pybytes())) for b in array.buffers()]
    return pa.Array.from_buffers(array.type, len(array), buffers)


def random_object(rng, depth=0):
    if depth < 3 and rng.random() < 0.2:
        return tuple(random_object(rng, depth + 1) for _ in range(rng.randrange(3)))
    return rng.choice([None, 2**200, "\ud800", b"\0\1", random_text(rng), *EDGES, *FLOATS])


def fuzz_text(rng):
    clean = random_text(rng, random_length(rng))
    data, delimiter = exact_size_buffer(damaged(rng, clean.encode())), random_text(rng, 2).encode()
    data[: text.valid_utf8_length(data)].tobytes().decode()
    assert text.crlf_to_lf(data) == data.tobytes().replace(b"\r\n", b"\n")
    text.count_records(data, delimiter, rng.randrange(1, 4))
    text.split_records(data, delimiter[:1], rng.randrange(1, 4))
    text.csv_rows(data, ord(","), ord('"'), rng.random() < 0.5)
    offsets, joined = text.split_words(with_exact_size_buffers(pa.array(clean.split("\n"))))
    words = columns.from_buffers(pa.string(), len(offsets) - 1, offsets, joined)
    assert columns.to_list(words) == clean.split()
    marks = exact_size_buffer(bytes(rng.choices(b'[]{},"\\\n a', k=random_length(rng))))
    assert json.complete_length(marks, rng.random() < 0.5) <= len(marks)


def fuzz_numbers(rng):
    data = damaged(rng, " ".join(rng.choices(NUMBERS, k=random_length(rng) // 8)).encode()) + b"\n"
    wanted = np.array([rng.random() < 0.7 for _ in range(rng.randrange(1, 4))])
    assert numbers.parse(exact_size_buffer(data), wanted, rng.choice(".,"), b"#")[2] <= len(data)
    plain = ["1", "-2.5", "0.1234567", "-123456789012.345", ".5"]
    rows = (" ".join(rng.choices(plain, k=len(wanted))) for _ in range(random_length(rng) // 8))
    data = damaged(rng, "\n".join(rows).encode()) + b"\n"
    assert numbers.parse(exact_size_buffer(data), wanted, ".", b"#")[2] <= len(data)
    # These lines are too short, so there are more of them than the columns have room for.
    data = b"1 " * 30 + b"\n" + b"2\n" * random_length(rng)
    assert numbers.parse(exact_size_buffer(data), np.ones(30, bool), ".", b"#")[1] == 1
    axes = np.array(rng.choices(FLOATS, k=3 * random_length(rng))).reshape(3, -1)
    octree.keys(*axes, [-1.0] * 3, [rng.choice([1.0, 1e308])] * 3, rng.randrange(1, 22))


def fuzz_csv_numbers(rng):
    fields = [*NUMBERS, "007", "0x1F", "1,234.50", '"1,234"', "1\u202f234", '"', ";", ";"]
    rows = damaged(rng, "".join(rng.choices(fields, k=random_length(rng) // 4)).encode()) + b"\n"
    kinds = bytes(rng.choices(range(3), k=rng.randrange(1, 4)))
    arguments = exact_size_buffer(rows), ord(rng.choice(",;")), ord('"'), kinds
    assert max(csv.lossy_values(*arguments)) < len(rows)
    assert len(csv.without_thousands(*arguments, [",", "\u202f"])) == len(rows)


def fuzz_checksum(rng):
    data, start = rng.randbytes(random_length(rng)), rng.getrandbits(64)
    found = checksum.update(start, exact_size_buffer(data))
    assert found == checksum.update(start, exact_size_buffer(b"x" + data)[1:])
    other = damaged(rng, data)
    assert (found == checksum.update(start, exact_size_buffer(other))) == (other == data)


def fuzz_chunk_filters(rng):
    stream, expected = bytearray(), bytearray()
    for _ in range(rng.randrange(30)):
        if not expected or rng.random() < 0.4:
            literal = rng.randbytes(rng.randrange(1, 33))
            stream += bytes([len(literal) - 1]) + literal
            expected += literal
            continue
        extra = rng.choice([rng.randrange(1, 7), rng.randrange(7, 263)])
        back = rng.randrange(min(len(expected), rng.choice([1, 20, 8192])))
        stream += bytes([min(extra, 7) << 5 | back >> 8, *[extra - 7][: extra >= 7], back & 255])
        for _ in range(extra + 2):
            expected.append(expected[-back - 1])
    found = chunk_filters.decompress_lzf(exact_size_buffer(bytes(stream)), len(expected))
    assert found.tobytes() == expected
    with contextlib.suppress(ValueError):
        size = rng.choice([len(expected), random_length(rng)])
        chunk_filters.decompress_lzf(exact_size_buffer(damaged(rng, bytes(stream))), size)
    width = rng.choice([1, 2, 4, 8])
    planes = exact_size_buffer(rng.randbytes(width * random_length(rng)))
    assert chunk_filters.unshuffle(planes, width).tobytes() == planes.reshape(width, -1).T.tobytes()


def fuzz_thrift(rng):
    # Small bytes are likelier than others to be valid headers of fields and lists.
    data = bytes(
        rng.choices([0, 1, 2, 0x15, 0x18, 0x19, 0x1B, 0x1C, 0x2C, 255], k=random_length(rng))
    )
    with contextlib.suppress(ValueError):
        wanted = {1: rng.choice([int, bytes]), 2: [{1: int}, bytes], 3: {1: [int]}}
        thrift.read_struct(damaged(rng, data), wanted)
    with contextlib.suppress(ValueError):
        assert thrift.struct_length(data) <= len(data)


def fuzz_poses(rng):
    written = rng.choice(list(WRITERS))
    data = pose_text(written, make_poses(3, rng.randrange(99))).encode()
    parser = poses.parser_for(written.partition(".")[2].lower())
    rows = random_pose_rows(rng)
    if not parser.parse(exact_size_buffer(damaged(rng, data) + b"\n"), rows):
        parser.parse(b"", rows)
    rows.take()


def random_pose_rows(rng):
    names = ["x", "energy", "ligand", "formula", "types", "coordinates", "text", "offset"]
    return poses.Rows(rng.sample(names, rng.randrange(len(names) + 1)), rng.random() < 0.5)


def fuzz_rmsd(rng):
    generator = np.random.default_rng(rng.randrange(1 << 32))
    count, atoms = rng.choice([1, 5, 40, 700]), rng.choice([1, 3, 9])
    names = rng.choices(["C", "OA", "G0", "W"], k=atoms) * count
    spread = rng.choice([0, 1e-7, 1, 30, 900])
    points = generator.normal(0, spread, (count, atoms, 3)) + rng.choice([0, 9e8])
    points += generator.normal(0, rng.choice([0, 3, 1e7]), (count, 1, 3))
    points[rng.randrange(count), 0, 0] += rng.choice(FLOATS)
    offsets = np.arange(count + 1, dtype=np.int32) * atoms
    starts, text, packed, _ = rmsd.pack(offsets, columns.pack(names), points.ravel())
    ends = np.arange(count + 1) * 12 * (atoms + 1)
    ligands = (
        columns.from_buffers(pa.string(), count, starts, text),
        columns.from_buffers(pa.large_binary(), count, ends, packed),
        generator.permutation(count),
        np.unique([0, rng.choice([0, 1]), count]),
    )
    assert (rmsd.mismatches(*ligands) == -1).all()
    leaders, distances = rmsd.cluster(*ligands, rng.choice([1e-300, 0.1, 2, 1e300]), 2)
    assert (rmsd.distances(*ligands, leaders) == distances).all()


def fuzz_pose_records(rng):
    """Feeds records with waters, residues, bonds and scores, in blocks of a few lines."""
    suffix, records = rng.choice(list(pose_records().items()))
    lines = "".join(rng.choices(records, k=3)).encode().splitlines(True)
    for _ in range(rng.randrange(6)):
        at, other = rng.randrange(len(lines)), rng.choice(lines)
        cut = rng.randrange(len(lines[at]) or 1)
        start = lines[at][:cut]
        changed = [start, start + other[cut // 2 : -1], damaged(rng, lines[at][:-1])]
        lines[at] = rng.choice([b"", other, *(line + b"\n" for line in changed)])
    parser = poses.parser_for(suffix, *(rng.random() < 0.5 for _ in range(3)))
    rows = random_pose_rows(rng)
    # A parser must also survive the calls that follow an error.
    while lines:
        count = rng.choice([1, 2, 9, 999])
        parser.parse(exact_size_buffer(b"".join(lines[:count])), rows)
        del lines[:count]
        if rng.random() < 0.1:
            rows.truncate(rng.randrange(3))
            rows.add_blank()
    parser.parse(b"", rows)
    rows.take()


@functools.cache
def pose_records():
    return docked.sample_records()


def fuzz_keys(rng):
    rows = random_length(rng)
    chosen = [random_array(rng, rows) for _ in range(rng.randrange(1, 3))]
    chosen += [[random_object(rng) for _ in range(rows)]] * (rng.random() < 0.3)
    encodings, index = columns.to_list(keys.encode(chosen)), keys.KeyIndex()
    groups, _ = index.insert(chosen)
    assert len(index) == len(set(encodings)) and (index.find(chosen) == groups).all()
    found, _, absent = keys.split_found(index.find([random_array(rng, rows)]))
    assert len(found) + len(absent) == rows
    order = keys.sort_order(chosen)
    assert [encodings[row] for row in order] == sorted(encodings)
    keys.sort_order(chosen, [rng.random() < 0.5 for _ in chosen])
    keys.search(sorted(encodings[::9]), chosen)
    keys.group_rows(keys.buckets(chosen, count := rng.choice([1, 3, 99])), count)
    run = keys.encode([columns.take(column, order) for column in chosen])
    starts, stops = sorted_runs.match(run, keys.encode(chosen), keys.encode(chosen))
    assert (starts < stops).all()


def fuzz_packing(rng):
    count, rows = rng.choice([1, 3, 40]), random_length(rng)
    low, span = rng.choice(EDGES[:-2]), rng.choice([1, 2**8, 2**8 + 1, 2**16 + 1, 2**32, 2**33])
    close = np.array([low + rng.randrange(span) for _ in range(rows)], np.int64)
    arrays = [random_array(rng, rows), pa.array(close), pa.array(close.astype(np.int32))]
    batch = Batch({str(number): array for number, array in enumerate(arrays)})
    if not (flat := packed.flat_columns(batch)):
        return
    parts = np.array([rng.randrange(count) for _ in range(rows)], np.uint32)
    runs, cuts = packing.Runs(flat.widths, count), [0, *sorted(rng.choices(range(rows + 1), k=2))]
    for start, stop in zip(cuts, [*cuts[1:], rows], strict=True):
        order, bounds = keys.group_rows(parts[start:stop], count)
        runs.add(list(batch.slice(start, stop).take(order).columns.values()), bounds)
    for part in range(count):
        pieces, run = [], 0
        while run < len(cuts):
            block, size, nbytes, run = runs.pack(part, run, random_length(rng))
            pieces.append(packed.PackedRows(flat, size, nbytes, exact_size_buffer(block)))
        actual, expected = packed.unpack(pieces), batch.take(columns.rows_where(parts == part))
        for name, column in actual.columns.items():
            column.validate(full=True)
            assert keys.encode([column]) == keys.encode([expected[name]])
        with contextlib.suppress(ValueError):
            packing.unpack([exact_size_buffer(block[: rng.randrange(len(block))])], flat.widths)


def fuzz_dense_sets(rng):
    low, span = rng.choice(EDGES), random_length(rng)
    near = [n for n in range(low - 2, low + span + 2) if -(2**63) <= n < 2**63]
    values, wanted = (rng.choices(near + EDGES, k=random_length(rng)) for _ in range(2))
    members = sorted(set(values) & set(range(low, low + span)))
    if low + span <= 2**63:
        unchecked = dense_set.DenseSet(np.array(values, int), low, span)
        assert len(unchecked) == len(members)
        unchecked.find(np.array(wanted, int))
        length = rng.choice([1, 5, 100])
        runs = [members[start : start + length] for start in range(0, len(members), length)]
        members = [n for run in rng.sample(runs, len(runs)) for n in run]
        rows = {n: row for row, n in enumerate(members)}
        found = dense_set.DenseSet(np.array(members, int), low, span).find(np.array(wanted, int))
        assert found.tolist() == [rows.get(n, columns.NO_ROW) for n in wanted]


def fuzz_columns(rng):
    rows = random_length(rng)
    array = random_array(rng, rows)
    picked = np.array(rng.choices(range(rows), k=rows and random_length(rng)), np.uint32)
    assert columns.take(array, picked).to_string() == array.take(picked).to_string()
    if not pa.types.is_timestamp(array.type):
        columns.pack(columns.to_list(array))
    with contextlib.suppress(TypeError):  # Some types must be cast first.
        lines.join([array, random_array(rng, rows)], rng.choice(list(lines.Style)), ",")


def fuzz_accumulators(rng):
    rows, count, greatest = random_length(rng), rng.randrange(1, 40), rng.random() < 0.5
    groups = np.array(rng.choices(range(count + (rng.random() < 0.1)), k=rows), np.uint32)
    whole, real = (np.array(rng.choices(p, k=rows), type(p[0])) for p in (EDGES, FLOATS))
    wide = np.repeat(whole, 2).view(np.uint64)
    with contextlib.suppress(ValueError, OverflowError):  # A group may be out of range.
        accumulate.count(np.zeros(count, np.int64), groups)
        accumulate.count_low_bytes(np.full(count, 255, np.uint8), groups)
        accumulate.add_low_bytes(np.zeros(count, np.uint8), groups, whole)
        accumulate.add_integers(np.zeros(count, np.int64), groups, whole)
        accumulate.fold_numbers(np.zeros(count, np.int64), groups, whole, 1, int.__add__)
        accumulate.add_floats(np.zeros(count), groups, real)
        accumulate.add_moments(np.zeros(3 * count), groups, real, False)
        accumulate.min_max(np.zeros(count), groups, real, greatest)
        accumulate.min_max_decimals(np.zeros(2 * count, np.uint64), groups, wide, greatest)
        accumulate.add_unscaled(np.zeros(2 * count, np.uint64), groups, whole)
        accumulate.add_decimals(np.zeros(2 * count, np.uint64), groups, wide)
    with contextlib.suppress(IndexError):
        accumulate.fold_objects([0] * (count - 1), groups, whole.tolist(), max, None)
    heap = value_heap.ValueHeap(rng.choice([0, 64, 8192]))
    values = [random_text(rng) for _ in range(rows)]
    heap.store(groups, with_exact_size_buffers(pa.array(values, pa.string())))
    heap.min_max(groups, with_exact_size_buffers(pa.array(values[::-1], pa.string())), greatest)
    heap.take(groups)


def fuzz_selection(rng):
    rows, count = random_length(rng), rng.choice([1, 2, 40])
    groups = np.array(rng.choices(range(count + (rng.random() < 0.1)), k=rows), np.uint32)
    real = np.array(rng.choices(FLOATS, k=rows))
    with contextlib.suppress(TypeError, ValueError):  # A type may be refused, or a group too high.
        words = selection.sortable_words(random_array(rng, rows), rng.random() < 0.5)
        bounds = np.array(sorted(rng.choices(range(rows + 1), k=count + 1)))
        selection.find_buckets(np.sort(words), bounds, groups, words)
        selection.select(words, bounds, np.array(rng.choices(range(-1, 60), k=3 * count)))
        selection.rows_up_to(np.resize(words, count), groups, words)
        comoments.add(np.zeros(6 * count), groups, real, real[::-1].copy())
        comoments.merge(np.zeros(6 * count), groups, real.repeat(6))
        selection.scatter(words.copy(), bounds[:-1].copy(), groups, words)


def random_integers(rng, rows):
    """Returns int64 values that lie close together, with an edge among them now and then."""
    low = rng.choice([0, -40, 2**63 - 99, -(2**63)])
    choices = [*range(low, low + 99), *rng.sample(EDGES, rng.choice([0, 0, 2]))]
    return np.array(rng.choices(choices, k=rows), np.int64)


def fuzz_decimals(rng):
    rows = random_length(rng)
    left, right = random_integers(rng, rows), random_integers(rng, rng.choice([1, rows]))
    for name, exact in ("add", np.add), ("subtract", np.subtract), ("multiply", np.multiply):
        wanted = exact(left.astype(object), right.astype(object)).tolist()
        found = getattr(decimals, name)(left, right, rows)
        assert found is None or found.tolist() == wanted
    assert (decimals.narrow(decimals.widen(left)) == left).all()
    assert decimals.to_floats(decimals.widen(left), 1.0).tolist() == list(map(float, left.tolist()))
    decimals.narrow(left.repeat(2))
    decimals.short_to_floats(left, 100.0)


def fuzz_key_filters(rng):
    members, tested = (random_integers(rng, random_length(rng)) for _ in range(2))
    keys = key_filter.KeyFilter(members, rng.choice([0, 64, 1 << 20]))
    for values in tested, tested.astype(np.int32):
        found, wanted = set(keys.select(values)), set(np.flatnonzero(np.isin(values, members)))
        assert found == wanted if keys.is_exact else found >= wanted


def fuzz_group_numbers(rng):
    values = random_integers(rng, random_length(rng))
    slots, low = np.zeros(len(values), np.uint32), int(values.min(initial=2**63 - 99))
    if perfect_hash.add_column(slots, values, low, 99):
        groups, firsts = perfect_hash.look_up(
            np.zeros(rng.choice([99, 1 << 16]), np.uint32), slots, 0
        )
        assert (values[firsts][groups] == values).all()
        places, pages = perfect_hash.compact(np.zeros(13, np.uint32), slots, 3, 0)
        assert pages == len(set(slots >> 3)) and (places < 8 * pages).all()
        assert len(set(places)) == len(set(zip(places, slots, strict=True))) == len(firsts)
    sorted_runs.number_runs(values)
    if runs := sorted_runs.number_runs(ordered := np.sort(values)):
        assert (ordered[runs[1]][runs[0]] == ordered).all()
    bitmap = exact_size_buffer(rng.randbytes(random_length(rng)))
    assert (set_bits(bitmap) == np.flatnonzero(np.unpackbits(bitmap, bitorder="little"))).all()


def fuzz_windows(rng):
    rows, length = random_length(rng), rng.randrange(1, 9)
    indices, real = np.arange(rows) % rng.randrange(1, 99), np.array(rng.choices(FLOATS, k=rows))
    state, whole = np.zeros(running_sums.FLOAT_STATE_SIZE, np.int64), random_integers(rng, rows)
    running_sums.add_floats(state, real)
    running_sums.cumulative_floats(state, real, indices)
    running_sums.rolling_means(state, real, np.roll(real, length), indices, length)
    for width in 1, 2:
        words = whole.repeat(width).view(np.uint64)
        running_sums.cumulative_integers(np.zeros(width, np.uint64), words, indices, True)
    left, right = np.sort(whole), np.unique(random_integers(rng, random_length(rng)))
    times = [with_exact_size_buffers(pa.array(side)) for side in (left, right)]
    assert len(asof.distinct_rows(None, times[0], rng.random() < 0.5)) == len(set(left))
    before, _ = asof.neighbors(None, times[0], None, times[1], True)
    assert (before == (np.searchsorted(right, left, "right") - 1).astype(np.uint32)).all()


def main(seed=0, rounds=300):
    targets = [fn for name, fn in globals().items() if name.startswith("fuzz_")]
    for number in range(rounds):
        for target in targets:
            target(random.Random(f"{seed} {number}"))
    print(f"{rounds} rounds of {len(targets)} targets with the seed {seed}: no fault")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
