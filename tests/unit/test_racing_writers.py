"""Jobs that write one output at the same time leave one whole output, and nothing else."""

import itertools
import os
import random
import threading
from pathlib import Path

import pytest
from outputs import written

import mrgraph as mr
from mrgraph.runtime.io.sinks.folder import OutputFolder
from mrgraph.runtime.io.sinks.single_file import OutputFile


class Turns:
    """Runs jobs one at a time, and lets a seeded choice of them go on before each rename."""

    def __init__(self, seed):
        self._rng, self._waiting, self._paused = random.Random(seed), [], threading.Semaphore(0)

    def pause(self):
        self._waiting.append(turn := threading.Event())
        self._paused.release()
        turn.wait()

    def run(self, jobs):
        def run_job(job):
            try:
                job()
            finally:
                self._paused.release()

        for job in jobs:
            threading.Thread(target=run_job, args=(job,)).start()
            self._paused.acquire()
        while self._waiting:
            self._waiting.pop(self._rng.randrange(len(self._waiting))).set()
            self._paused.acquire()


def race(folder, monkeypatch, seed, jobs, kind=OutputFolder):
    """Runs a job for each `(overwrite, fails)`, and returns how each one ended."""
    turns, rename, link, endings = Turns(seed), os.rename, os.link, {}

    def job(name, overwrite, fails):
        output = kind(str(folder / "out"), name)
        for part in ("part-0", "part-1") if kind is OutputFolder else ["joined"]:
            Path(output.staged_path(part)).write_text(name)
        try:
            output.publish(overwrite)
            ending = "failed" if fails else "done"
        except FileExistsError:
            ending = "refused"
        turns.pause()
        if ending == "done":
            output.commit()
        else:
            output.roll_back()
            output.discard(0)
        endings[name] = ending

    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", lambda *paths: turns.pause() or rename(*paths))
        patch.setattr(os, "link", lambda *paths: turns.pause() or link(*paths))
        turns.run([lambda n=n, how=how: job(str(n), *how) for n, how in enumerate(jobs)])
    assert len(endings) == len(jobs)
    assert os.listdir(folder) == ["out"]
    return endings


@pytest.mark.parametrize("has_earlier", [False, True])
def test_renames_in_any_order_leave_a_successful_jobs_output(tmp_path, monkeypatch, has_earlier):
    ways = [[(True, False)] * 3, [(True, False), (True, True)], [(True, False), (False, False)]]
    for number, jobs in enumerate(itertools.islice(itertools.cycle(ways), 18)):
        folder = tmp_path / str(number)
        if has_earlier:
            (folder / "out").mkdir(parents=True)
            (folder / "out/part-0").write_text("earlier")
        endings = race(folder, monkeypatch, number, jobs)
        assert endings["0"] == "done"
        assert written(folder / "out") in [n * 2 for n in endings if endings[n] == "done"]


def test_without_overwrite_only_the_first_job_succeeds(tmp_path, monkeypatch):
    for seed in range(6):
        endings = race(tmp_path / str(seed), monkeypatch, seed, [(False, False)] * 3)
        assert sorted(endings.values()) == ["done", "refused", "refused"]
        assert endings[written(tmp_path / str(seed) / "out")[0]] == "done"


def test_single_files_race_as_folders_do(tmp_path, monkeypatch):
    ways = [[(True, False)] * 3, [(True, False), (True, True)], [(False, False)] * 3]
    for number, jobs in enumerate(itertools.islice(itertools.cycle(ways), 36)):
        (folder := tmp_path / str(number)).mkdir()
        overwrites = jobs[0][0]
        if overwrites and number % 2:
            (folder / "out").write_text("earlier")
        endings = race(folder, monkeypatch, number, jobs, OutputFile)
        assert endings[(folder / "out").read_text()] == "done"
        assert overwrites or sorted(endings.values()) == ["done", "refused", "refused"]


def test_a_job_never_goes_on_with_another_jobs_checkpoint(tmp_path, monkeypatch):
    mr.from_sequence(["theirs"]).checkpoint(tmp_path / "theirs")

    def replace(self):
        os.rename(tmp_path / "saved", tmp_path / "ours")
        os.rename(tmp_path / "theirs", tmp_path / "saved")

    monkeypatch.setattr(OutputFolder, "commit", replace)
    with pytest.raises(mr.InputError, match="another job replaced the checkpoint"):
        mr.from_sequence(["ours"]).checkpoint(tmp_path / "saved")
