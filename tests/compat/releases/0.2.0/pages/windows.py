import mrgraph as mr
from mrgraph import col

readings = mr.from_table(
    {"sensor": ["a", "b", "a", "a"], "time": [3, 1, 1, 2], "volts": [7.0, 5.0, 1.0, 4.0]}
)
result = readings.assign(
    step=(col("volts") - col("volts").shift(1)).over("sensor", order_by="time"),
    excess=col("volts") - mr.mean("volts").over("sensor"),
).compute()
assert result["step"].to_pylist() == [3.0, None, None, 3.0]
assert result["excess"].to_pylist() == [3.0, 0.0, -3.0, 0.0]

latest = readings.filter(mr.row_number().over("sensor", order_by="time", descending=True) == 1)
assert latest.compute()["volts"].to_pylist() == [7.0, 5.0]

shares = readings.sort("volts").select(share=col("volts").cum_sum() / mr.sum("volts"))
assert shares.compute()["share"].to_pylist() == [1 / 17, 5 / 17, 10 / 17, 1.0]

import numpy as np

slopes = readings.reduce(
    "sensor",
    lambda rows: {
        "sensor": rows["sensor"][1:],
        "slope": np.diff(rows["volts"]) / np.diff(rows["time"]),
    },
    order_by="time",
)
assert slopes.compute()["slope"].to_pylist() == [3.0, 3.0]
