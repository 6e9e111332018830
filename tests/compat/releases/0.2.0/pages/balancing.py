import time

import mrgraph as mr


def simulate(n):
    time.sleep(0.02 if n < 10 else 0)  # The first rank's share has all the slow tasks.
    return n * n


assert mr.from_sequence(range(40)).map(simulate).compute() == [n * n for n in range(40)]
