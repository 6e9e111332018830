"""A script that uses expressions does not import pandas."""

from harness import run_script


def test_pandas_is_not_imported():
    run_script("""
        import datetime, decimal, sys
        import numpy as np
        from mrgraph.ir.expr import col, lit, where
        from mrgraph.data import batch, columns
        from mrgraph.runtime.algorithms import evaluation, filtering

        a, data = col("a"), batch.Batch({"a": columns.from_numbers(np.arange(3))})
        filtering.Predicate(a >> 1 > 0.5).matching_rows(data)
        assert "pyarrow.compute" not in sys.modules
        day = lit(datetime.date.today()) + datetime.timedelta(1)
        for expr in (where(a > 0, 1 // a, decimal.Decimal(1)), a.cast(str).isin(["1"]), day):
            evaluation.evaluate(expr, data)
        assert "pandas" not in sys.modules
    """)
