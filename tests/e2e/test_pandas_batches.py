"""Only `format="pandas"` imports pandas, and its functions reach ranks that a Context starts."""

from harness import run_script


def test_pandas_is_imported_only_for_its_format():
    run_script("""
        import sys
        import numpy as np
        import mrgraph as mr
        from mrgraph import col

        def double(frame):
            return frame * factor

        table = mr.from_table({"n": np.arange(4)})
        text = col("n").cast(str) + "É"
        day = col("n").cast(str).str.to_datetime("%s", time_zone="Asia/Tokyo").dt.truncate("1d")
        table.select(
            a=np.sqrt(col("n")).clip(0, 1).round(1),
            b=text.str.to_lowercase().str.replace(r"\\d", "$0 ").str.split(" "),
            c=text.str.extract(r"(\\w)\\b").str.slice(0, 1).str.split("").list.max(),
            d=day.dt.year(),
        ).explode("b").drop("a").compute()
        assert "pandas" not in sys.modules
        factor = 2
        with mr.Context(ranks=2):
            doubled = table.map_batches(double, format="pandas").compute()
        assert doubled["n"].to_pylist() == [0, 2, 4, 6]
    """)
