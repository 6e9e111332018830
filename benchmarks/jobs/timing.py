"""For the jobs that are timed without their start-up."""

import statistics
import sys
import time


def report_warm(job, repeats=1):
    """Runs the job once unmeasured. Then tells its median time, and returns its result."""
    result, times = job(), []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    sys.stderr.write(f"warm seconds: {statistics.median(times)}\n")
    return result
