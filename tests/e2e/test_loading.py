"""Tests which modules a script imports, how it finds the kernels, and that it exits cleanly."""

from harness import ROOT, run, run_script


def test_building_and_typing_a_graph_loads_no_executor(tmp_path):
    (tmp_path / "a.csv").write_text("k,x\n1,0.5\n")
    run_script(
        """
        import sys
        import mrgraph as mr

        table = mr.read_csv("a.csv").assign(y=mr.where(mr.col("x") > 0, mr.col("k") * 2, None))
        names = mr.from_sequence([(1, "a")]).to_table(schema={"k": int, "name": str})
        totals = table.merge(names, "k").filter(mr.col("y") > 1).combine("name", y=mr.mean("y"))
        assert str(totals.sort("y").schema) == "name: string\\ny: double"
        totals.to_csv("out", compute=False), totals.to_bag().frequencies().count()
        engine = ("driver.engine", "runtime.execution", "runtime.operators", "lowering.rules")
        unused = ("runtime.transport", "runtime.io.checkpoint", "runtime.io.sources.parquet")
        prefixes = tuple(f"mrgraph.{name}" for name in engine + unused)
        assert not [name for name in sys.modules if name.startswith(prefixes)]
        """,
        cwd=tmp_path,
    )


def test_the_kernels_are_found_from_the_root_of_a_checkout():
    # -S leaves out an editable install's hook, so that the checkout shadows the installed package.
    program = """if True:
        import sys
        from pathlib import Path
        sys.path += map(str, Path(sys.executable).parents[1].glob("lib/python*/site-packages"))
        import mrgraph as mr
        print(mr.__file__, mr.from_sequence(["a b a"]).flat_map(str.split).count().compute())
    """
    printed = run(["-S", "-c", program], cwd=ROOT).stdout
    assert printed.split() == [str(ROOT / "mrgraph" / "__init__.py"), "3"]


def test_python_exits_cleanly_while_a_daemon_thread_is_in_a_kernel():
    run_script("""
        import threading, time
        from mrgraph._kernels.text import valid_utf8_length

        class SlowShutdown:
            def __del__(self, sleep=time.sleep):
                sleep(0.05)

        slow = SlowShutdown()
        calls = map(valid_utf8_length, iter(bytes(1 << 23).__bytes__, None))
        threading.Thread(target=max, args=[calls], daemon=True).start()
    """)
