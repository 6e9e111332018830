"""Whole Dask scripts, under mpiexec and with `Context(ranks=)`."""

from harness import run_script


def test_a_script_with_functions_and_classes_of_its_own():
    job = """
        import dataclasses, dask, mrgraph as mr

        @dataclasses.dataclass
        class Point:
            x: int

        @dask.delayed
        def make(x):
            return Point(x)

        dask.config.set(scheduler=mr.dask_get)
        assert dask.compute(*map(make, range(4))) == tuple(map(Point, range(4)))
        assert (mr.size(), mr.last_run().counts["tasks"]) == (2, 4)
        """
    run_script(job, 2)


def test_shuffles_and_stores_on_started_ranks(tmp_path):
    job = """
        import dataclasses, dask, dask.array as da, dask.bag as db, dask.dataframe as dd
        import numpy as np, pandas as pd, pytest, mrgraph as mr

        @dataclasses.dataclass(frozen=True)
        class Point:
            x: int

        dask.config.set(scheduler=mr.dask_get, temporary_directory="absent")
        frame = dd.from_pandas(pd.DataFrame({"k": np.arange(60) % 7, "x": range(60)}), 4)
        with mr.Context(ranks=2):
            assert len(frame.shuffle("k").compute()) == 60
            assert frame.set_index("k").to_bag().count().compute() == 60
            groups = db.range(60, 4).groupby(lambda n: Point(n % 5))
            assert groups.pluck(1).map(len).compute() == [12] * 5
        with mr.Context(ranks=1), pytest.raises(ValueError, match="would fill a copy"):
            da.ones(4).store(np.zeros(4))
        """
    run_script(job, cwd=tmp_path)
