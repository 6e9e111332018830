"""Scripts that write files: what a signal leaves behind, and what they import."""

import signal
import subprocess
import time

import pytest
from outputs import snapshot

import mrgraph as mr
from harness import IS_OPEN_MPI, run_script, start, stop


@pytest.mark.parametrize("ranks", [None, 2])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_leaves_no_staging_files(tmp_path, ranks, number):
    out = tmp_path / "out"
    mr.from_sequence(["old"]).to_text(out)
    before = snapshot(tmp_path)
    job = f"""
import signal, time, mrgraph as mr
signal.signal(signal.SIGINT, signal.default_int_handler)
mr.from_local(range(10**6)).map(lambda n: time.sleep(0.001)).to_text({str(out)!r}, overwrite=True)
"""
    process = start(["-c", job], ranks, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    try:
        while len(list(tmp_path.glob(".*/part-*"))) < (ranks or 1):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
        message = process.communicate(timeout=60)[1]
    finally:
        stop(process)
    assert process.returncode
    if not (ranks and IS_OPEN_MPI):  # Open MPI forwards no output after a signal.
        assert ("SIGTERM" if number == signal.SIGTERM else "nterrupt") in message
    assert snapshot(tmp_path) == before


def test_writing_does_not_import_pandas(tmp_path):
    run_script(
        """
        import sys, mrgraph as mr
        bag = mr.from_sequence([("a", 1)])
        table = bag.to_table("word", "count")
        bag.to_text("t"), bag.to_json("j"), table.to_csv("c"), table.to_parquet("p")
        assert bag.checkpoint("k").compute() == [("a", 1)]
        assert not {"pandas", "pyarrow.compute"} & set(sys.modules)
        """,
        cwd=tmp_path,
    )
