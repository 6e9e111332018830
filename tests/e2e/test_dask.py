"""A Dask script with its own functions and classes."""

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
