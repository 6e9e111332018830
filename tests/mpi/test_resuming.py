"""Resumable checkpoints on several ranks, after a function has failed."""

import os
from unittest import mock

import pytest
import resumable_jobs as jobs

import mrgraph as mr
from harness import on_ranks
from mrgraph.apps._one_rank import on_one_rank


def attempt(kind, folder, name, stop_at=-1, **settings):
    (folder / name).mkdir(exist_ok=True)
    variables = {"CALL_LOG": str(folder / name), "STOP_AT": str(stop_at)}
    with mock.patch.dict(os.environ, variables), mr.Context(**settings):
        return jobs.checkpointed(kind, folder)


@on_ranks(3, (2, 1))
def test_every_source_resumes_with_other_settings(tmp_path):
    for kind in jobs.KINDS:
        (folder := tmp_path / kind).mkdir(exist_ok=True)
        on_one_rank(lambda kind=kind, folder=folder: jobs.write_inputs(kind, folder))
        names = []
        # A `try_map` would catch the error.
        for stop_at, settings in (150, {"block": 300, "buffer": 64}), (590, {"memory": "1MB"}):
            if kind != "try_map":
                names.append(f"to-{stop_at}")
                try:
                    attempt(kind, folder, names[-1], stop_at, **settings)
                except mr.TaskError as error:
                    assert "stopped" in str(error)
                else:
                    assert stop_at == 590  # Another rank had finished that record.
        for name in "last", "again":
            assert attempt(kind, folder, name) == jobs.expected(kind), kind
        assert not jobs.logged_calls(folder / "again")
        jobs.assert_no_finished_work_is_redone([folder / name for name in (*names, "last")])


@on_ranks(3)
def test_fewer_rows_than_ranks_and_a_partitioned_input(tmp_path):
    for count in 0, 1:
        bag = mr.from_sequence(range(count)).map(str)
        assert bag.checkpoint(tmp_path / str(count), resume=True).compute() == ["0"] * count
    sums = mr.from_table({"k": range(50)}).combine("k", n=mr.count()).checkpoint(tmp_path / "sums")
    stored = sums.filter(mr.col("k") < 40).checkpoint(tmp_path / "few", resume=True)
    assert stored.compute() == sums.filter(mr.col("k") < 40).compute()
    assert stored.combine("k", n=mr.sum("n")).count().compute() == 40


@on_ranks(2)
def test_all_ranks_refuse_a_changed_job(tmp_path):
    mr.from_sequence([1, 2]).map(str).checkpoint(tmp_path / "out", resume=True)
    with pytest.raises(mr.InputError, match="the data of from_sequence has changed"):
        mr.from_sequence([1, 3]).map(str).checkpoint(tmp_path / "out", resume=True)
