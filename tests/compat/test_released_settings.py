"""Every setting of every release has its effect, as an argument of `Context` and as a variable."""

import json

import pytest

import settings_job
from harness import run, run_script
from recorded_releases import each_release, read_json

IN_ONE_JOB = [check.__name__ for check in settings_job.CHECKS]


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    return json.loads(run([settings_job.__file__], 2, cwd=tmp_path_factory.mktemp("job")).stdout)


@each_release
def test_every_setting_has_a_check(release):
    """The page on notebooks uses `ranks`, and that on simulations `comm`."""
    parameters = read_json(release / "names.json")["mrgraph.Context"]["parameters"]
    checked = {*IN_ONE_JOB, "timeout", "progress", "ranks", "comm"}
    assert {parameter["name"] for parameter in parameters} <= checked


@pytest.mark.parametrize("setting", IN_ONE_JOB)
def test_a_setting_has_its_effect(setting, failures):
    assert failures[setting] is None, failures[setting]


@pytest.mark.parametrize(
    ("context", "variables"), [("mr.Context(timeout=1)", {}), ("", {"MRGRAPH_TIMEOUT": "1"})]
)
def test_the_timeout_ends_a_wait(context, variables, tmp_path):
    script = f"""
        import time
        import mrgraph as mr

        {context}
        mr.from_sequence([0, 600]).map(time.sleep).compute()
    """
    result = run_script(script, 2, cwd=tmp_path, env=variables, check=False, timeout=90)
    assert result.returncode and "timeout" in result.stderr


def test_progress_is_shown_where_it_is_asked_for(tmp_path):
    """Unasked, a log gets its first line after 20 seconds. An argument overrules the variable."""
    script = """
        import os, sys, time
        import mrgraph as mr

        def job(patience):
            def wait_for_a_line(start):
                deadline = time.monotonic() + patience
                while os.path.getsize("log") == start and time.monotonic() < deadline:
                    time.sleep(0.05)
                return os.path.getsize("log") > start

            print(*mr.from_sequence([os.path.getsize("log")]).map(wait_for_a_line).compute())

        os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT), sys.stderr.fileno())
        job(15)
        with mr.Context(progress=False):
            job(2)
        os.environ["MRGRAPH_PROGRESS"] = "off"
        with mr.Context():
            job(2)
        with mr.Context(progress=True):
            job(15)
    """
    result = run_script(script, cwd=tmp_path, env={"MRGRAPH_PROGRESS": "on"})
    assert result.stdout.split() == ["True", "False", "False", "True"]
