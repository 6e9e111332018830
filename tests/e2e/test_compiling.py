"""Tests compiling in whole programs: what is loaded, where source is found, and endless loops."""

import signal
import subprocess
import textwrap
import time

import pytest

from harness import run, run_script, start, stop

ALWAYS = {"MRGRAPH_COMPILE": "always"}
ENDLESS = {
    "map": "numbers.map(spin).sum()",
    "fold": "numbers.fold(lambda a, b: spin(b))",
    "recursion": "numbers.map(lambda x: branch(99 * (x == 3))).sum()",
}
SPINNING = """
    import mrgraph as mr

    def spin(x):
        while x == 3:
            pass
        return x

    def branch(n):
        return n and branch(n - 1) | branch(n - 1)

    def job(*values):
        numbers = mr.from_sequence(values)
        return {job}.compute()

    with mr.Context(timeout={timeout}):
        job(1, 2, 4, 5)
        assert mr.last_run().functions[0].compiled
        print("compiled", flush=True)
        job(1, 2, 4, 3)
"""


def test_a_short_job_loads_neither_llvm_nor_the_front_end():
    script = """
        import sys
        import mrgraph as mr

        words = mr.from_sequence(["a b"] * 2000).flat_map(lambda line: line.split())
        assert len(words.map(lambda w: (w, 1)).combine(lambda a, b: a + b).compute()) == 2
        assert not [name for name in sys.modules if "llvm" in name or "python.flow" in name]
    """
    run_script(script, 2, env={"MRGRAPH_COMPILE": "auto"})


def test_a_function_that_cannot_be_compiled_does_not_load_llvm():
    script = """
        import re, sys
        import mrgraph as mr

        mr.from_sequence(["a"]).filter(lambda text: re.match("a", text)).compute()
        assert "llvmlite" not in sys.modules
    """
    run_script(script, env=ALWAYS)


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_command_line_program_is_compiled(ranks):
    program = (
        f"import mrgraph as mr\nwith mr.Context(ranks={ranks}):\n"
        "    print(mr.from_sequence(range(4)).map(lambda x: x * x).compute())\n"
        "    print(mr.last_run().functions[0].compiled)"
    )
    assert run(["-c", program], env=ALWAYS).stdout == "[0, 1, 4, 9]\nTrue\n"


@pytest.mark.parametrize("ranks", [None, 2])
def test_the_cells_of_a_notebook_are_compiled(ranks):
    script = f"""
        from IPython import InteractiveShell

        for cell in [
            "import math, mrgraph as mr\\ndef root(x):\\n    return math.sqrt(x)",
            "context = mr.Context(ranks={ranks}).__enter__()",
            "import math\\nroots = mr.from_sequence([4, 9]).map(lambda x: math.floor(root(x)))",
            "print(roots.compute(), mr.last_run().functions[0].reason)",
        ]:
            InteractiveShell.instance().run_cell(cell).raise_error()
    """
    assert run_script(script, env=ALWAYS).stdout == "[2, 3] None\n"


@pytest.mark.parametrize("job", ENDLESS)
def test_an_endless_loop_answers_an_interrupt(job, tmp_path):
    script = tmp_path / "job.py"
    script.write_text(textwrap.dedent(SPINNING).format(job=ENDLESS[job], timeout=None))
    process = start([script], env=ALWAYS, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    try:
        assert process.stdout.readline() == "compiled\n"
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
    finally:
        stop(process)


def test_an_endless_loop_on_one_rank_is_ended_by_the_timeout():
    script = textwrap.dedent(SPINNING).format(job=ENDLESS["map"], timeout=4)
    result = run_script(script, 2, env=ALWAYS, check=False, timeout=90)
    assert result.returncode and "compiled" in result.stdout and "CollectiveError" in result.stderr
