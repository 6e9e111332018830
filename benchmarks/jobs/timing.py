"""Times a job from inside its process, which leaves out start-up."""

import statistics
import sys
import time


def time_without_startup(job, repeats=1):
    """Runs the job once to warm up and then times it. Returns the job's result.

    The median time goes to standard error, where processes.measure reads it.
    """
    result, times = job(), []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    sys.stderr.write(f"seconds without start-up: {statistics.median(times)}\n")
    return result
