"""The operators of `to_files`, which writes a file for each record."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import Any

from mrgraph.data.batch import Batch
from mrgraph.ir import write as logical
from mrgraph.lowering.rules import write as physical
from mrgraph.runtime.environment import Environment
from mrgraph.runtime.io.sinks import named_files
from mrgraph.runtime.io.sinks.flushing import Flusher, flush_to_disk
from mrgraph.runtime.io.sinks.folder import OutputFolder, check_target, output_error_context
from mrgraph.runtime.operators.base import Operator
from mrgraph.runtime.operators.write import Publisher
from mrgraph.settings import Settings


def inspect(node: logical.WriteFiles, settings: Settings) -> str:
    """Checks that the output may be written, and returns its real path as the node's metadata."""
    path = os.path.realpath(node.path)
    check_target(path, node.overwrite, named_files.listed_in_manifest)
    return path


def _name_and_data(record: Any) -> tuple[str, bytes | bytearray | memoryview]:
    if not (isinstance(record, tuple | list) and len(record) == 2):
        raise TypeError(f"to_files needs records of (name, text or bytes), not {record!r:.80}")
    name, data = named_files.checked_name(record[0]), record[1]
    if isinstance(data, bytes | bytearray | memoryview):
        return name, data
    if not isinstance(data, str):
        raise TypeError(f"to_files: the contents of {name!r} must be text or bytes: {data!r:.80}")
    try:
        return name, data.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"to_files: the text of {name!r} cannot be UTF-8: {error}") from None


class WriteFiles(Operator[physical.WriteFiles]):
    """Writes this rank's files, and yields this rank, its last file's name and its names' hashes.

    A file or folder is only ever created exclusively, so the file system finds each clash of
    names, whichever ranks they are on.
    """

    def __init__(self, op: physical.WriteFiles, env: Environment) -> None:
        super().__init__(op, env)
        self._staged = OutputFolder(op.write.metadata, env.run_id).staged
        self._hashes = bytearray()
        self._last_name: str | None = None
        self._flusher = Flusher(os.path.exists(op.write.metadata))

    def push(self, port: int, batch: Batch) -> Iterable[Batch]:
        for name, data in map(_name_and_data, batch.records() if batch.rows else ()):
            with output_error_context(os.path.join(self.op.write.path, name)):
                self._write(name, data)
        return ()

    def _write(self, name: str, data: bytes | bytearray | memoryview) -> None:
        if self._last_name is None:
            os.makedirs(self._staged, exist_ok=True)
        if os.path.dirname(name) != os.path.dirname(self._last_name or ""):
            self._create_folders(name)
        path = os.path.join(self._staged, name)
        try:
            file = open(path, "xb")  # noqa: SIM115
        except FileExistsError:
            clash = "a file and a folder" if os.path.isdir(path) else "two records"
            raise ValueError(f"to_files: {clash} have the name {name!r}") from None
        with file:
            self.counts["bytes_written"] += file.write(data)
            self._flusher.add(file)
        self._hashes += named_files.name_hash(name)
        self._last_name = name

    def _create_folders(self, name: str) -> None:
        folder = ""
        for component in name.split(os.sep)[:-1]:
            folder = os.path.join(folder, component)
            path = os.path.join(self._staged, folder)
            with contextlib.suppress(FileExistsError):
                os.mkdir(path)
                self._hashes += named_files.name_hash(folder + os.sep)
            if not os.path.isdir(path):
                raise ValueError(
                    f"to_files: a file and a folder have the name {folder!r}, as in {name!r}"
                )

    def finish(self) -> Iterator[Batch]:
        with output_error_context(self.op.write.path):
            self._flusher.finish(self._staged)
        if self._last_name is not None:
            yield Batch.of_records([(self.env.rank, self._last_name, bytes(self._hashes))])

    def close(self) -> None:
        self._hashes = bytearray()


class PublishFiles(Publisher[physical.PublishFiles]):
    """Writes the manifest on rank 0, and publishes the folder when the run commits."""

    def _new_output(self) -> OutputFolder:
        path = self.op.write.metadata
        return OutputFolder(path, self.env.run_id, named_files.listed_in_manifest)

    def _complete(self) -> None:
        manifest, hashes = self._output.staged_path(named_files.MANIFEST), bytearray()
        while self._reports:
            rank, name, own_hashes = self._reports.pop()
            self._check_visible(rank, name)
            hashes += own_hashes
        if hashes:
            named_files.write_manifest(manifest, hashes)
            flush_to_disk(manifest)
