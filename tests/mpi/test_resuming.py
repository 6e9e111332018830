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


def check_resuming(kind, folder):
    on_one_rank(lambda: jobs.write_inputs(kind, folder))
    (folder / "first").mkdir(exist_ok=True)
    if kind != "try_map":  # That would catch the error.
        with pytest.raises(mr.TaskError, match="stopped"):
            attempt(kind, folder, "first", stop_at=150, block=3000, buffer=1000, memory="1MB")
    for name in "second", "third":
        assert attempt(kind, folder, name) == jobs.expected(kind)
    assert not jobs.logged_calls(folder / "third")
    jobs.assert_no_finished_work_is_redone([folder / "first", folder / "second"])


@pytest.mark.parametrize("kind", jobs.KINDS)
@on_ranks(3)
def test_every_source_resumes_with_other_settings(tmp_path, kind):
    check_resuming(kind, tmp_path)


@on_ranks((2, 1))
def test_resuming_on_several_hosts(tmp_path):
    check_resuming("text", tmp_path)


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
