from datetime import date
from pathlib import Path

import mrgraph as mr

Path("sales.csv").write_text("day;amount\n31.01.2024;1.234,50\nTotal;1.234,50\n")
sales = mr.read_csv("sales.csv", thousands=".", decimal=",", date_format="%d.%m.%Y", skip_footer=1)
assert sales.compute().to_pylist() == [{"day": date(2024, 1, 31), "amount": 1234.5}]
