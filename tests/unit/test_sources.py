"""The Source and Sink protocols: new formats, and the sources that are not files."""

import os

import pytest
from scanning import batches_by_rank, scanned, write
from toy_format import read_pairs, write_pairs

import mrgraph as mr
from mrgraph.api.readers.common import checked_paths, scan_node
from mrgraph.api.writers import write_folder
from mrgraph.data.batch import Batch
from mrgraph.ir.identity import structure_digest
from mrgraph.ir.node import frozen
from mrgraph.ir.write import Sink
from mrgraph.lazy_imports import imported_names
from mrgraph.runtime.io.sources.base import FileSource


def rows_by_rank(collection, ranks):
    return [sum(batch.rows for batch in part) for part in batches_by_rank(collection, ranks)]


@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
def test_a_new_format_is_split_among_ranks(tmp_path, ranks):
    rows = write_pairs(tmp_path)
    table = read_pairs(tmp_path, include_path=True, include_position=True)
    assert scanned(table, ranks) == rows
    assert scanned(table, ranks, keep=("b", "position")) == [(b, at) for _, b, _, at in rows]
    assert 0 < rows_by_rank(table, ranks)[0] <= 2 * len(rows) // ranks


def test_a_new_format_gets_column_pruning_shared_scans_and_a_plan_label(tmp_path):
    rows = write_pairs(tmp_path / "in")
    total = read_pairs(tmp_path / "in").aggregate(total=mr.sum("b"))
    results = mr.compute(total, read_pairs(tmp_path / "in").count())
    assert results == ({"total": sum(row[1] for row in rows)}, len(rows))
    assert (mr.last_run().counts["scans"], mr.last_run().counts["values_read"]) == (1, len(rows))
    assert "read_pairs in" in total.explain() and "columns b" in total.explain()


def test_a_format_of_whole_files_needs_only_read(tmp_path):
    @frozen
    class SizeSource(FileSource):
        def read(self, part, request):
            yield Batch.of_records([os.path.getsize(part.path)])

    paths = [str(write(tmp_path, f"{size}", "x" * size)) for size in range(5)]
    bag = mr.Bag(scan_node("read_sizes", SizeSource(paths=checked_paths(tmp_path)), True))
    assert scanned(bag, 3) == bag.compute() == list(enumerate(paths))


def test_a_new_output_format_is_one_class(tmp_path):
    class RepeatSink(Sink):
        suffix = ".repeated"

        def __init__(self, times):
            self.times = times

        def write(self, batch):
            self.file.writelines(record * self.times for record in batch.records())

    node = mr.from_sequence([b"a", b"b"])._node
    write_folder("to_repeated", node, RepeatSink(2), tmp_path / "out", False, True)
    assert (tmp_path / "out/part-00000.repeated").read_bytes() == b"aabb"


@pytest.mark.parametrize("rows", [0, 1, 2, 10, 1001])
def test_rows_in_memory_and_in_checkpoints_are_split_evenly(tmp_path, rows):
    bag, table = mr.from_sequence(range(rows)), mr.from_table({"n": list(range(rows))})
    stored = bag.checkpoint(tmp_path / "bag"), table.checkpoint(tmp_path / "table")
    for ranks in 1, 3, 7:
        shares = [rows * (rank + 1) // ranks - rows * rank // ranks for rank in range(ranks)]
        for collection in bag, table, *stored:
            assert rows_by_rank(collection, ranks) == shares
        assert all(batches_by_rank(table, ranks)), "a rank with no rows still gives the types"


def test_each_source_has_its_kind_and_only_files_count_as_scans(tmp_path):
    sources = [
        ("FromSequence", mr.from_sequence([1])),
        ("FromTable", mr.from_table({"n": [1]})),
        ("FromTable", mr.from_local_table({"n": [1]})),
        ("ReadCheckpoint", mr.from_sequence([1]).checkpoint(tmp_path / "saved")),
        ("Scan", mr.read_text(write(tmp_path, "in.txt", "1"))),
    ]
    for kind, collection in sources:
        collection.compute()
        assert collection.to_networkx().nodes[0]["kind"] == kind
        assert mr.last_run().rows_by_rank(kind) == [([0], [1])]
        assert mr.last_run().counts["scans"] == (kind == "Scan")


def test_the_options_of_sources_and_sinks_are_in_the_graph_digest(tmp_path):
    path = write(tmp_path, "in.csv", "n\n1\n")

    def graphs():
        table = mr.read_csv(path)
        yield from (table, mr.read_csv(path, types=float), mr.read_csv(path, quote=None))
        yield from (mr.read_text(path), mr.read_json(path))
        yield from (mr.from_sequence(range(n)) for n in (1, 2))
        yield from (mr.from_table({name: [1] * n}) for name in "ab" for n in (1, 2))
        yield from (table.to_csv("out", delimiter=mark, compute=False) for mark in ",;")

    first, second = ([structure_digest([g._node]) for g in graphs()] for _ in range(2))
    assert first == second and len(set(first)) == len(first)


def test_public_names_come_from_the_imports_in_the_exports_module(tmp_path, monkeypatch):
    write(tmp_path, "toy_exports.py", '"""Names."""\nfrom absent.module import a as a, b as b\n')
    monkeypatch.syspath_prepend(tmp_path)
    assert imported_names("toy_exports") == {"a": "absent.module", "b": "absent.module"}
    assert mr.__all__ == dir(mr) == sorted(imported_names("mrgraph.exports"))
    assert all(hasattr(mr, name) for name in mr.__all__)
