"""A CPU without AVX2 gets the same results, and so may share a job with one that has it."""

import subprocess
import sys

from harness import ENVIRONMENT, ROOT, TIMEOUT


def test_the_vector_kernels_pass_their_tests_without_avx2():
    tests = "tests/unit/test_vector_kernels.py"
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", tests]
    environment = ENVIRONMENT | {"MRGRAPH_NO_AVX2": "1"}
    subprocess.run(command, cwd=ROOT, env=environment, timeout=TIMEOUT, check=True)
