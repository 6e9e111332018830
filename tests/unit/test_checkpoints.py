"""The checkpoint format, and the refusal of newer files."""

import json

import numpy as np
import pyarrow as pa
import pytest
from checkpoint_cases import refusal

import mrgraph as mr
from mrgraph.runtime.io import checkpoint_format


def test_a_table_part_is_an_arrow_stream(tmp_path):
    with mr.Context(memory="64KB"):
        mr.from_table({"n": np.arange(5000)}).checkpoint(tmp_path / "t")
    stored = pa.ipc.open_stream(tmp_path / "t/part-00000.arrows").read_all()
    assert stored["n"].num_chunks > 1
    assert stored["n"].to_pylist() == list(range(5000))


def test_a_newer_version_is_refused(tmp_path):
    manifest = {"format": "mrgraph checkpoint", "version": checkpoint_format.VERSION + 1}
    (tmp_path / "_checkpoint.json").write_text(json.dumps(manifest))
    assert "upgrade mrgraph" in refusal(tmp_path)
    with pytest.raises(FileNotFoundError):
        mr.read_checkpoint(tmp_path / "absent")
