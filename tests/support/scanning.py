"""Runs a scan's operators for any number of ranks in one process, to test every split point."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mrgraph as mr
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.rules.registry import lower_nodes
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.execution.registry import OPERATORS
from mrgraph.runtime.memory.budget import Budget
from mrgraph.runtime.operators import scan as operators
from mrgraph.settings import Settings


def write(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def batches_by_rank(collection, ranks=1, block=1 << 20, **changes):
    settings = Settings(block=block)
    node = collection._node.replace(**changes)
    node = node.replace(metadata=operators.inspect(node, settings))
    (scan,) = lower_nodes([node], PlanningContext((0,) * ranks, settings, 1 << 30))
    answers = []
    for op in [*(exchange.inputs[0] for exchange in scan.inputs), scan]:
        outputs = []
        for rank in range(ranks):
            env = Environment(rank, ranks, settings, Budget(1 << 30))
            operator = OPERATORS[type(op).__name__]()(op, env)
            for port, batches in enumerate(answers):
                for batch in batches:
                    operator.push(port, batch)
            outputs.append(list(operator.finish()))
        answers.append([batch for batches in outputs for batch in batches])
    return outputs


def scanned(collection, ranks=1, block=1 << 20, **changes):
    """Returns a Bag's records, or a Table's rows as tuples."""
    batches = [b for part in batches_by_rank(collection, ranks, block, **changes) for b in part]
    if isinstance(collection, mr.Bag):
        return [record for batch in batches for record in batch.records()]
    batches = [batch.plain() for batch in batches]
    assert changes or all(batch.to_arrow().schema == collection.schema for batch in batches)
    return [tuple(row.values()) for batch in batches for row in batch.to_arrow().to_pylist()]


def ways_to_read(size):
    """Returns (ranks, block size) pairs that cover every block size and a split at every byte."""
    blocks = [(1 + block % 3, block) for block in range(1, size + 1)]
    return [*blocks, (5, 2), (8, 1 << 20), (max(size, 1), 3)]


def always(collection, path):
    """Asserts that all `ways_to_read` give the same result, and returns that result."""
    result = scanned(collection)
    for way in ways_to_read(path.stat().st_size):
        assert scanned(collection, *way) == result, way
    return result


def always_fails(collection, path, message):
    """Asserts that all `ways_to_read` raise an InputError with the file's name and this message."""
    for way in ways_to_read(path.stat().st_size):
        with pytest.raises(mr.InputError, match=f"{path.name}.*{message}"):
            scanned(collection, *way)


def parquet(folder, name, columns, **options):
    pq.write_table(pa.table(columns), folder / name, **options)
    return folder / name
