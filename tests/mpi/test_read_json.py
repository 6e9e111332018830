"""Reading JSON arrays and concatenated values, and telling them from JSON Lines."""

import collections
import dataclasses
import gzip
import json
import random

import pytest
from scanning import always, always_fails, batches_by_rank, scanned, write

import mrgraph as mr
from harness import on_ranks
from mrgraph.runtime.io.sources import stream

A, B = {"a": 1}, {"b": "é"}


def random_value(rng, depth=3):
    size = rng.randrange(4)
    match rng.randrange(5 if depth else 3):
        case 0:
            return rng.choice([None, True, -1, 2.5e-9, 2**70])
        case 1 | 2:
            return "".join(rng.choices('[]{},:"\\\n é日', k=2 * size))
        case 3:
            return [random_value(rng, depth - 1) for _ in range(size)]
    return {str(random_value(rng, 0)): random_value(rng, depth - 1) for _ in range(size)}


def test_random_records_read_back_from_every_layout(tmp_path):
    rng = random.Random(1)
    for _ in range(40):
        records = [{"first": random_value(rng)}, *(random_value(rng) for _ in range(5))]
        lines = [json.dumps(record, ensure_ascii=False) for record in records]
        for text in (
            json.dumps(records),
            json.dumps(records, indent=1, ensure_ascii=False),
            "[" + "\n,".join(lines) + "]",
            "[" + ",\n".join(lines) + "]",
            "\n".join(lines),
            "\n".join(json.dumps(record, indent=1) for record in records),
        ):
            text = rng.choice(["", "\ufeff", " \n\n"]) + text + rng.choice(["", "\n", "\n \n"])
            path = write(tmp_path, "in.json", text.replace("\n", rng.choice(["\n", "\r\n", "\r"])))
            bag = mr.read_json(path, include_position=True)
            got = scanned(bag, rng.choice([1, 3, 7]), rng.choice([1, 5, 64, 4096]))
            assert got == [(record, position) for position, record in enumerate(records)]


@pytest.mark.parametrize(
    ("name", "content", "format", "expected"),
    [
        ("in.json", '[{"a":1},{"b":"é"}]', None, [A, B]),
        ("in.json", '[null,{"a":1}]\n', None, [None, A]),
        ("in.json", "[ ]\n", None, []),
        ("in.json", "[\n]", None, []),
        ("in.json", "[\n[1],\n[2]\n]", None, [[1], [2]]),
        ("in.json", '[{"a":1}]\n\n[]\n', None, [[A], []]),
        ("in.json", '{\n"a":[\n]}', None, [{"a": []}]),
        ("in.json", '{"a":\n1}{"b":"é"}', None, [A, B]),
        ("in.jsonl", '[{"a":1}]\n', None, [[A]]),
        ("in.NDJSON", "[]", None, [[]]),
        ("in.jsonl", '[\n{"a":1}]', None, [A]),
        ("in.jsonl", '1\n{"a":\r1}\n2\r3\r\r\n4\r5', None, [1, A, 2, 3, 4, 5]),
        ("in.jsonl", "\ufeff1\r\n\ufeff2\r\n", None, [1, 2]),
        ("in.json", '[{"a":1}]', "lines", [[A]]),
        ("in.jsonl", "[1,[2]]", "array", [1, [2]]),
        ("in.json", " \n", "array", []),
        ("in.json", '[\n1][2] 34 "x"', "concatenated", [[1], [2], 34, "x"]),
    ],
)
def test_the_format_is_inferred_or_given(tmp_path, name, content, format, expected):
    path = write(tmp_path, name, content)
    records = always(mr.read_json(path, format=format, include_position=True), path)
    assert records == [(record, position) for position, record in enumerate(expected)]


@pytest.mark.parametrize(
    ("content", "format", "message"),
    [
        ('[{"a":1},', None, "line 1: the file ends before its array is closed"),
        ("[\n[1],\n[2]\n", None, "line 3: the file ends before its array is closed"),
        ('[\n"é",\n,2]', None, "line 3: the array is not JSON at ',"),
        ("[\n1,]", None, "line 2: the array is not JSON"),
        ("[\n,1]", None, "line 2: the array is not JSON"),
        ("[\n{},\n{}\n{}]", None, "line 4: the array is not JSON at '{.*Expecting ','"),
        ("[\n1}", None, "line 2: the array is not JSON at '}'"),
        ("[\n1]\n[\n2]", None, "line 3: .* follows the end.*format='concatenated'"),
        ('{\n}\n{\n"a":x}', None, "line 4: the value that starts on line 3 .* at 'x}'"),
        ('{\n"a":1\n', None, "line 2: .* when the file ends"),
        ('{"a":1\n{"a":2}\n', None, "line 1: .* is not JSON"),
        ('{"a":1},\n{"a":2},\n', None, "line 1: .* is not JSON at ','"),
        ("{}{}\n", None, "line 1: .*format='concatenated'"),
        ("1\r2\rx\r", None, "line 3: 'x' is not JSON"),
        ("1\n007", "concatenated", "line 2: .* is not JSON"),
        ("\n{}", "array", "line 2: the file does not start with"),
    ],
)
def test_bad_json_is_reported_with_its_line(tmp_path, content, format, message):
    path = write(tmp_path, "in.json", content)
    always_fails(mr.read_json(path, format=format), path, message)


def test_a_damaged_array_is_refused_whenever_python_refuses_it(tmp_path):
    rng = random.Random(2)
    for _ in range(300):
        text = json.dumps([random_value(rng, 2) for _ in range(3)])
        at = rng.randrange(1, len(text))
        text = text[:at] + rng.choice(["", *',[]{}"\\']) + text[at + rng.choice([0, 1, 99]) :]
        bag = mr.read_json(write(tmp_path, "in.json", text), format="array")
        try:
            expected = json.loads(text)
        except ValueError:
            with pytest.raises(mr.InputError, match="line 1: "):
                scanned(bag, block=rng.randint(1, 9))
        else:
            assert scanned(bag, block=rng.randint(1, 9)) == expected


def test_an_array_is_read_in_blocks_and_may_exceed_the_record_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "MAX_RECORD_BYTES", 1000)
    records = [{"n": n} for n in range(20_000)]
    text = json.dumps(records).encode()
    for path in write(tmp_path, "a.json", text), write(tmp_path, "a.gz", gzip.compress(text)):
        batches = [b for rank in batches_by_rank(mr.read_json(path), 3, 4096) for b in rank]
        assert [record for batch in batches for record in batch.records()] == records
        assert max(batch.rows for batch in batches) < 1000
    broken = write(tmp_path, "b.json", '{"a":[\n' + '{"n":1}\n' * 9999)
    with pytest.raises(mr.InputError, match="line 3: the value that starts on line 1"):
        scanned(mr.read_json(broken), block=100)


def test_a_file_of_one_line_is_read_like_the_files_beside_it(tmp_path):
    write(tmp_path, "0.json", '[{"a":1}]\n')
    write(tmp_path, "1.json", '[{"a":1}]\n[]\n')
    assert scanned(mr.read_json(tmp_path), 3) == [[A], [A], []]


def test_one_line_with_an_array_of_other_values_is_one_record_with_a_warning(tmp_path):
    path = write(tmp_path, "in.json", "[1, 2]")
    with pytest.warns(UserWarning, match=r"in\.json is one line.*format='array'"):
        assert mr.read_json(path).compute() == [[1, 2]]
    with pytest.raises(ValueError, match="format must be one of"):
        mr.read_json(path, format="records")


@on_ranks(1, 3)
def test_lists_that_to_json_wrote_stay_records(tmp_path):
    for number, records in enumerate([[[A, B]], [[], [A], [1]]]):
        mr.from_sequence(records).to_json(tmp_path / f"{number}")
        assert mr.read_json(tmp_path / f"{number}").compute() == records


def test_named_tuples_are_written_as_objects_at_any_depth(tmp_path):
    point, box = collections.namedtuple("Point", "x"), dataclasses.make_dataclass("Box", ["p"])
    records = [point(point(1)), ("k", point(1)), {"k": [(point(1),)]}, box(point(1)), (1, (2,))]
    mr.from_sequence(records).to_json(tmp_path / "out")
    x = {"x": 1}
    expected = [{"x": x}, ["k", x], {"k": [[x]]}, {"p": x}, [1, [2]]]
    assert mr.read_json(tmp_path / "out").compute() == expected
