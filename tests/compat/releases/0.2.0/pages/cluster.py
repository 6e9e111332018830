import numpy as np

import mrgraph as mr

grid = mr.broadcast(np.arange(1_000_000.0) if mr.rank() == 0 else None)
assert mr.from_sequence([3, 4]).map(lambda i: grid.value[i]).sum().compute() == 7
