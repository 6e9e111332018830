import pyarrow as pa
import pyarrow.parquet as pq

import mrgraph as mr

pq.write_table(pa.table({"dose": [1]}), "monday.parquet")
pq.write_table(pa.table({"dose": [0.5], "note": ["late"]}), "tuesday.parquet")
doses = mr.read_parquet("*day.parquet", types={"dose": float, "note": str})
assert doses.compute().to_pydict() == {"dose": [1.0, 0.5], "note": [None, "late"]}

mr.from_table({"year": [2023, 2024], "units": [5, 7]}).to_parquet("sales", partition_by="year")
recent = mr.read_parquet("sales").filter(mr.col("year") > 2023)
assert recent.compute().to_pylist() == [{"year": 2024, "units": 7}]
