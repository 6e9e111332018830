import pyarrow as pa

import mrgraph as mr

risk = pa.DictionaryArray.from_arrays([2, 0, 1], ["low", "medium", "high"], ordered=True)
table = mr.from_table({"risk": risk})
risky = table.filter(mr.col("risk") > "low").sort("risk")
assert risky.compute()["risk"].to_pylist() == ["medium", "high"]

readings = mr.from_table({"volts": [1.5, None]})
both = readings.map_batches(lambda batch: {"same": batch["volts"], "double": 2 * batch["volts"]})
assert str(both.compute().to_pydict()) == "{'same': [1.5, None], 'double': [3.0, nan]}"

centred = readings.map_batches(lambda frame: frame.assign(shifted=frame.volts - 1), format="pandas")
assert centred.compute().to_pydict() == {"volts": [1.5, None], "shifted": [0.5, None]}
