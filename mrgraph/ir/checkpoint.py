"""Reading a checkpoint."""

from mrgraph.ir.node import frozen, short_path
from mrgraph.ir.sources import Inspected


@frozen
class ReadCheckpoint(Inspected):
    """Its facts are a `lowering.rules.checkpoint.Contents`."""

    path: str
    # Tells the checkpoint that was opened from one that has replaced it since.
    identity: str
    names: tuple[str, ...] | None

    def label(self) -> str:
        return f"read_checkpoint {short_path([self.path])}"

    def columns(self, *inputs: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return self.names
