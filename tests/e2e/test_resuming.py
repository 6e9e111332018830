"""Resumable jobs that are stopped by real signals, and `mrgraph screen --resume`."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import resumable_jobs as jobs
from scanning import write
from screens import command, ligand, text_of

from harness import run, run_script, start, stop
from mrgraph.apps.screen import _clustering, _work_folder


def variables(folder, name, **others):
    (folder / name).mkdir()
    return {"CALL_LOG": str(folder / name), "PYTHONHASHSEED": "random", **others}


def test_sigkill_and_then_other_ranks(tmp_path):
    jobs.write_inputs("csv", tmp_path)
    arguments = [jobs.__file__, "csv", tmp_path]
    env = variables(tmp_path, "first", STOP_AT="100", STOP_WITH="SIGKILL", CALL_SECONDS="0.001")
    assert run(arguments, 3, env=env, check=False).returncode
    run([*arguments, 2], env=variables(tmp_path, "second"))
    jobs.assert_no_finished_work_is_redone([tmp_path / "first", tmp_path / "second"], 20)


@pytest.mark.parametrize(("name", "target"), [("SIGUSR1", "launcher"), ("SIGTERM", "rank")])
def test_a_signal_ends_the_job_and_keeps_finished_work(tmp_path, name, target):
    arguments = [jobs.__file__, "try_map", tmp_path]
    env = variables(tmp_path, "first", CALL_SECONDS="0.02")
    process = start(arguments, 2, env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    try:
        while sum(map(len, jobs.logged_calls(tmp_path / "first"))) < 10:
            assert process.poll() is None
            time.sleep(0.01)
        pid = process.pid if target == "launcher" else int(min(os.listdir(tmp_path / "first")))
        os.kill(pid, signal.Signals[name])
        output, _ = process.communicate(timeout=60)
    finally:
        stop(process)
    assert process.returncode and not (tmp_path / "out" / "_checkpoint.json").exists()
    assert name in output
    run(arguments, env=variables(tmp_path, "second"))
    jobs.assert_no_finished_work_is_redone([tmp_path / "first", tmp_path / "second"], 1)


def test_a_programs_own_handler_is_respected(tmp_path):
    script = """
        import os, signal
        import mrgraph as mr

        signal.signal(signal.SIGUSR1, lambda *_: print("warned"))
        bag = mr.from_sequence([1]).map(lambda x: os.kill(os.getpid(), signal.SIGUSR1) or x)
        print(bag.checkpoint("out", resume=True).compute())
    """
    assert run_script(script, cwd=tmp_path).stdout == "warned\n[1]\n"


@pytest.mark.parametrize("before_mpi", [True, False])
def test_a_handler_that_was_set_outside_python_is_respected(before_mpi):
    script = f"""
        import faulthandler, os, signal
        import mrgraph as mr

        def send_signals(x):
            signal.raise_signal(signal.SIGUSR1)
            signal.raise_signal(signal.SIGTERM)
            return x

        if not {before_mpi}:
            mr.rank()
        with open(os.devnull, "w") as file:
            faulthandler.register(signal.SIGUSR1, file)
            faulthandler.register(signal.SIGTERM, file)
            assert send_signals(mr.from_local([1]).map(send_signals).compute()) == [1, 1]
    """
    run_script(script, 2)


def test_a_started_rank_names_a_signal_from_outside():
    script = """
        import signal
        import mrgraph as mr

        with mr.Context(ranks=2):
            try:
                mr.from_sequence([1]).map(lambda _: signal.raise_signal(signal.SIGUSR1)).compute()
            except BaseException as error:
                print(error)
            assert mr.from_sequence([1]).compute() == [1]
    """
    assert "got SIGUSR1" in run_script(script).stdout


def test_no_work_is_lost_without_assertions(tmp_path):
    script = """
        import mrgraph as mr

        print(mr.from_sequence([1]).checkpoint("out", resume=True).compute())
    """
    assert run_script(script, cwd=tmp_path, env={"PYTHONOPTIMIZE": "1"}).stdout == "[1]\n"


@pytest.fixture
def docked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")
    for number in range(30):
        # Small files are read and kept in groups, and these fill several.
        text = text_of("pdbqt", ligand(f"l{number % 20}", 4, number)) * 40
        write(Path("in"), f"{number}.pdbqt", text)
    write(Path("in"), "large.sdf", text_of("sdf", ligand("a", 9) + ligand("b", 9)) * 700)
    write(Path("in"), "bad.sdf", "no molecule\n")


def contents(folder):
    files = (file for file in Path(folder).rglob("*") if file.is_file())
    found = {str(f.relative_to(folder)): f.read_bytes() for f in files if f.suffix != ".parquet"}
    return found | {"poses": pq.read_table(Path(folder, "poses"))}


@pytest.mark.usefixtures("docked")
@pytest.mark.parametrize("options", [[], ["--method", "octree", "--pool", "name"]])
def test_a_screen_gives_the_same_output_with_resume(options):
    assert command("in", "-o", "plain", *options)[0] == 0
    assert command("in", "-o", "hits", "--resume", *options)[0] == 0
    assert contents("hits") == contents("plain") and sorted(os.listdir()) == ["hits", "in", "plain"]


@pytest.mark.usefixtures("docked")
def test_a_stopped_screen_continues(monkeypatch):
    cluster_files, clustered = _clustering.cluster_files, []

    def interrupted(*_):
        raise KeyboardInterrupt

    def cluster(options, poses):
        if len(clustered) >= 10 and not os.path.exists("go"):
            interrupted()
        clustered.extend(set(poses["file"].to_pylist()))
        return cluster_files(options, poses)

    assert command("in", "-o", "plain")[0] == 0
    monkeypatch.setattr(_clustering, "cluster_files", cluster)
    assert command("in", "-o", "hits", "--resume")[0] == 128 + signal.SIGINT
    status, _, error = command("in", "-o", "hits", "--resume", "--tolerance", 1)
    assert status == 1 and "tolerance" in error and "from 2.0 to 1.0. Pass --overwrite" in error
    write(Path("in"), "new.sdf", "new\n")
    assert "new.sdf was added" in command("in", "-o", "hits", "--resume")[2]
    os.rename("in/new.sdf", "go")
    with monkeypatch.context() as patch:
        patch.setattr(_work_folder.WorkFolder, "remove", interrupted)
        assert command("in", "-o", "hits", "--resume")[0] == 128 + signal.SIGINT
    assert command("in", "-o", "hits", "--resume")[0] == 0
    assert len(clustered) == len(set(clustered)) == 30 and contents("hits") == contents("plain")
    assert sorted(os.listdir()) == ["go", "hits", "in", "plain"]
    assert "The output exists" in command("in", "-o", "hits", "--resume")[2]
