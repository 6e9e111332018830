"""A script that reads text imports nothing heavy."""

from scanning import write

from harness import run_script


def test_reading_imports_nothing_heavy(tmp_path):
    path = write(tmp_path, "in.txt", "1 2\n")
    run_script(f"""
        import sys, mrgraph as mr
        for read in mr.read_text, mr.read_numbers, mr.read_csv:
            assert read({str(path)!r}, include_path=True).count().compute() <= 1
        assert not {{"pandas", "pyarrow.compute", "pyarrow.parquet"}} & set(sys.modules)
    """)
