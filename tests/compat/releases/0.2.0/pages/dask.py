import dask
import dask.array as da

import mrgraph as mr

x = da.ones((400, 400), chunks=100)
assert (x @ x.T).sum().compute(scheduler=mr.dask_get) == 400**3

with dask.config.set(scheduler=mr.dask_get):
    assert dask.delayed(sum)([1, 2]).compute() == 3

print(mr.explain(x.sum(), ranks=4))
