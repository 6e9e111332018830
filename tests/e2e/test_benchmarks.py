"""Checks the benchmarks' own logic. No test here times anything or installs a peer."""

import importlib
import runpy
import subprocess
import sys
from argparse import Namespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import ROOT

BENCHMARKS = ROOT / "benchmarks"


@pytest.fixture(scope="module")
def load():
    """The scripts have common names such as `run`, so they are forgotten afterwards."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(BENCHMARKS)
        before = set(sys.modules)
        yield importlib.import_module
    for name in {script.stem for script in BENCHMARKS.glob("*.py")} - before:
        sys.modules.pop(name, None)


def test_each_round_subtracts_its_own_start_up(load):
    run = load("run")
    times = {run.ONE_RANK: [5, 10, 4], run.MRGRAPH: [4, 7, 3]}
    startups = {run.ONE_RANK: [1, 1, 1], run.MRGRAPH: [2, 2, 1]}
    assert run.speed_up_without_startup(times, startups) == "1.80"
    assert run.speed_up_without_startup(times, times) == "too short"
    assert run.speed_up_without_startup(times, {}) == ""


def test_a_failed_install_leaves_out_only_bodo(load, monkeypatch, tmp_path, capsys):
    run, bodo_peer = load("run"), load("bodo_peer")
    failure = subprocess.CompletedProcess([], 1, "", "ERROR: No matching distribution\nA hint.")
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: failure)
    monkeypatch.setattr(bodo_peer, "FOLDER", tmp_path / "bodo")
    monkeypatch.setattr(bodo_peer, "INSTALLED", tmp_path / "bodo" / "installed.txt")
    chosen = run.choose_peers(run.all_benchmarks(), Namespace(no_peers=False, peers=None))
    assert chosen["words-1m"].peers == ["duckdb", "polars"]
    (line,) = capsys.readouterr().out.strip().splitlines()
    assert line.startswith("Bodo is left out") and "No matching distribution" in line


def test_hiding_the_arrow_schema_changes_only_the_type_of_text(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"text": pa.array(["ARROW:schema", "b"], pa.large_string())}), path)
    before = pq.read_table(path)
    runpy.run_path(BENCHMARKS / "jobs" / "hide_arrow_schema.py")["hide_schema"](path)
    assert pq.read_table(path) == before.cast(pa.schema({"text": pa.string()}))


def test_a_later_run_does_only_the_missing_sections(load, monkeypatch, tmp_path):
    everything, file = load("everything"), tmp_path / "results.md"
    monkeypatch.setattr(load("inputs"), "FOLDER", tmp_path)
    monkeypatch.setattr(everything, "compile_bytecode", lambda install: None)

    def tables_after(first, second, *arguments):
        commands = {"a": first, "b": second}
        sections = {n: everything.Section(n, ["/bin/sh", "-c", c]) for n, c in commands.items()}
        monkeypatch.setattr(everything, "all_sections", lambda chart: sections)
        monkeypatch.setattr(sys, "argv", ["everything.py", "--output", str(file), *arguments])
        everything.main()
        return [text.split()[0] for text in everything.load(file).values()]

    with pytest.raises(SystemExit, match="These sections failed: a"):
        tables_after("echo half; false", "echo b1")
    assert tables_after("echo a2", "echo b2") == ["a2", "b1"]
    assert tables_after("echo a3", "echo b3", "b") == ["a2", "b3"]
    assert tables_after("echo a4", "echo b4", "--restart") == ["a4", "b4"]
