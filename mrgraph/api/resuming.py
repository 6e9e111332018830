"""Implements `checkpoint(resume=True)`, as a sequence of ordinary runs.

For each stage, one run verifies the journals of earlier attempts, one does the unfinished work, and
one copies the journals into a checkpoint. Rank 0 makes every decision about the folder.
"""

import dataclasses
import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from mrgraph.api.lazy import File
from mrgraph.api.stages import Stage, stages_of
from mrgraph.api.writers import checked_folder, write_node
from mrgraph.data.markers import Position
from mrgraph.driver.current import current_engine
from mrgraph.driver.job_identity.jobs import changes, describe_job, noting_state
from mrgraph.driver.metadata import collect_metadata
from mrgraph.errors import InputError, Message, Option, TaskError
from mrgraph.ir.identity import digest
from mrgraph.ir.map import FlatApply, PickOutcomes, mapped
from mrgraph.ir.node import Node, caller_origin, post_order
from mrgraph.ir.persist import Persisted
from mrgraph.ir.results import Collect
from mrgraph.ir.scan import Listing, Scan
from mrgraph.lowering.rewrites import simplify
from mrgraph.runtime.io import resumable_folder
from mrgraph.runtime.io.checkpoint_format import read_manifest
from mrgraph.runtime.io.finished_work import FinishedWork
from mrgraph.runtime.io.journal_format import Extent, read_extents
from mrgraph.runtime.io.resumable_folder import ResumableFolder
from mrgraph.runtime.io.sinks.checkpoint import CheckpointSink
from mrgraph.runtime.io.sources.checkpoint import CheckpointSource
from mrgraph.runtime.io.sources.journal import JournalSource
from mrgraph.runtime.io.sources.memory import SequenceSource
from mrgraph.runtime.io.splits import fixed_ranges

T = TypeVar("T")


def resume_checkpoint(source: Node, schema: pa.Schema | None, path: File, overwrite: bool) -> Node:
    """Collective. Does the work that a checkpoint lacks, and returns the node that reads it.

    `schema` is None for a Bag.
    """
    scan, stages = stages_of(source, is_table=schema is not None)
    with noting_state():
        return _Attempt(scan, stages, schema, checked_folder(path)).run(overwrite)


class _Attempt:
    """One call of `checkpoint(resume=True)`. All its methods are collective, unless they say so."""

    _folder: ResumableFolder
    _has_run = False

    def __init__(
        self, scan: Scan, stages: list[Stage], schema: pa.Schema | None, path: str
    ) -> None:
        self._scan, self._stages, self._schema, self._path = scan, stages, schema, path
        self._engine, self._origin = current_engine(), caller_origin("checkpoint")

    def run(self, overwrite: bool) -> Node:
        listing = self._list(self._scan, self._stages[0])
        self._folder = self._decide(lambda: self._open(listing, overwrite))
        for number in range(len(self._stages)):
            run_stage = partial(self._run_stage, number, listing)
            self._unless_written(self._folder.stage(number), run_stage)
            self._decide(partial(self._folder.remove_journals, number))
        picks = {
            number: pick
            for number, stage in enumerate(self._stages[1:])
            if isinstance(pick := stage.steps[0], PickOutcomes)
        }
        for number, pick in picks.items():
            write_side = partial(self._write_other_side, number, pick)
            self._unless_written(self._folder.unfinished_side(number), write_side)
        self._decide(lambda: self._folder.complete(len(self._stages) - 1))
        for number, pick in picks.items():
            self._keep_other_side(number, pick)
        stored, skipped = self._open_checkpoint(self._path)
        if skipped or not self._has_run:
            # This run reads nothing, but lets `last_run` list the bad files of all attempts.
            empty = Listing((), 0, 0, skipped=tuple(skipped.items()))
            self._collect(Scan(origin=self._origin, source=JournalSource(listing=empty)))
        return stored

    def _decide(self, action: Callable[[], T]) -> T:
        return self._engine.decide("checkpoint", digest([self._path]), action)

    def _run(self, sink: Node) -> Any:
        self._has_run = True
        return self._engine.run([sink], "checkpoint")[0]

    def _collect(self, node: Node) -> list[Any]:
        """Returns the records of a node on rank 0."""
        batches = self._run(Collect(inputs=(node,), origin=self._origin, root=0))
        return [record for batch in batches for record in batch.records()]

    def _open(self, listing: Listing | None, overwrite: bool) -> ResumableFolder:
        """Returns this job's folder, which it creates if necessary. Only rank 0 calls this."""
        assert listing is not None
        path = os.path.realpath(self._path)
        steps = [step for stage in self._stages for step in stage.steps]
        job = describe_job(self._scan, listing, steps)
        try:
            earlier = resumable_folder.read_job(path)
        except InputError:
            if not overwrite:
                raise
            earlier = None
        if earlier is None or (overwrite and changes(earlier, job)):
            earlier = resumable_folder.create(path, job, overwrite)
        if changed := changes(earlier, job):
            raise InputError(
                Message(
                    f"cannot resume {self._path}, because the job is not the same: {changed}.",
                    " Pass ",
                    Option("overwrite", True),
                    " to start again",
                )
            )
        return ResumableFolder(path, earlier["id"])

    def _list(self, scan: Scan, stage: Stage) -> Listing | None:
        """Lists a stage's input, without what its filters rule out. Other ranks than 0 get None."""
        simplified = post_order(simplify([stage.journal(scan, self._origin, self._path, "")]))[0]
        # The listing may be large, so it is not returned through `_decide`, which broadcasts.
        found: list[Listing] = []
        self._decide(lambda: found.append(collect_metadata(simplified, self._engine.settings)))
        return found[0]._replace(partition_keys=()) if found else None

    def _unless_written(self, path: str, write: Callable[[], None]) -> None:
        """Calls `write`, which makes a checkpoint at `path`, unless this job has done so before."""

        def is_written() -> bool:
            # `is_complete` must run in any case, since it raises if another job has the folder. It
            # comes second, because a faster job moves `path` away when it completes the folder.
            return self._decide(lambda: any([os.path.isdir(path), self._folder.is_complete()]))

        try:
            if not is_written():
                write()
        except (OSError, InputError, TaskError) as error:
            # The same job may be running twice, and the faster one removes files that it has read.
            if not (isinstance(error.__cause__ or error, OSError | InputError) and is_written()):
                raise

    def _run_stage(self, number: int, first_listing: Listing | None) -> None:
        stage, scan, skipped = self._stages[number], self._scan, dict[str, str]()
        if number:
            scan, skipped = self._open_checkpoint(self._folder.stage(number - 1))
        if number and not stage.calls_functions:
            rows = mapped(scan, *map(_without_side, stage.steps))
        else:
            listing = self._list(scan, stage) if number else first_listing
            extents, bad_files = self._finish_work(number, scan, listing)
            skipped |= bad_files
            source = self._decide(lambda: JournalSource.of(extents, stage.is_table))
            rows = Scan(origin=self._origin, source=source)
        # An earlier stage that has no rows gets no columns, since their types are unknown.
        schema = self._schema if number == len(self._stages) - 1 else pa.schema([])
        self._write(rows, self._folder.stage(number), schema if stage.is_table else None, skipped)

    def _finish_work(
        self, number: int, scan: Scan, listing: Listing | None
    ) -> tuple[list[Extent], dict[str, str]]:
        """Fills the gaps in a stage's journals. Returns their extents on rank 0, and bad files."""
        stage = self._stages[number]
        stage = stage._replace(steps=tuple(map(_without_side, stage.steps)))
        journals = self._decide(lambda: self._folder.journals(number))
        paths = Scan(origin=self._origin, source=SequenceSource(records=journals))
        survey = mapped(paths, FlatApply(origin=self._origin, fn=read_extents))
        earlier_extents = self._collect(survey) if journals else []
        work = FinishedWork()

        def add_work(extents: list[Extent]) -> tuple[tuple[Position, Position], ...]:
            """Adds extents to `work` on rank 0, and returns the gaps that remain."""
            assert listing is not None
            work.add(extents)
            return work.gaps(len(fixed_ranges(listing.splits, scan.source.split_overhead)))

        def bad_files() -> dict[str, str]:
            assert listing is not None
            found = (item for extent in work.extents for item in extent.skipped.items())
            return dict(listing.skipped) | dict(found)

        if gaps := self._decide(lambda: add_work(earlier_extents)):
            # With its listing given, the scan reads the very files that have been compared.
            unfinished = scan.replace(unfinished=gaps, metadata=listing)
            prefix = self._folder.journal_prefix(number, len(journals))
            batches = self._run(stage.journal(unfinished, self._origin, self._path, prefix))
            new_extents = [extent for batch in batches for extent in batch.records()]
            if self._decide(lambda: add_work(new_extents)):
                raise RuntimeError("the scan has left rows unfinished")
        return work.extents, self._decide(bad_files)

    def _write(
        self, rows: Node, path: str, schema: pa.Schema | None, skipped: dict[str, str]
    ) -> None:
        sink = CheckpointSink(is_table=schema is not None, skipped=skipped)
        self._run(write_node("checkpoint", rows, sink, path, False, schema))

    def _open_checkpoint(self, path: str) -> tuple[Scan, dict[str, str]]:
        """Returns the scan of a checkpoint, and the bad files that it lacks."""
        source, skipped = self._decide(
            lambda: (CheckpointSource.open(path), read_manifest(path).get("skipped", {}))
        )
        return Scan(origin=caller_origin("read_checkpoint"), source=source), skipped

    def _write_other_side(self, number: int, pick: PickOutcomes) -> None:
        outcomes, _ = self._open_checkpoint(self._folder.stage(number))
        side = mapped(outcomes, PickOutcomes(origin=pick.origin, failed=not pick.failed))
        self._write(side, self._folder.unfinished_side(number), None, {})

    def _keep_other_side(self, number: int, pick: PickOutcomes) -> None:
        """Gives the other Bag of a `try_map` its rows, so that it does not call the function."""
        stored, _ = self._open_checkpoint(self._folder.side(number))
        if pick.side and (other := pick.side.other()):
            other.stored = stored
        # Rows that an earlier pass left in memory need not agree with the stored ones.
        if pick.side and isinstance(pick.side.stored, Persisted):
            pick.side.stored = None


def _without_side(step: T) -> T:
    """Keeps a run from storing or reading a side of a `try_map`. It may see only some outcomes."""
    if isinstance(step, PickOutcomes):
        return dataclasses.replace(step, side=None)
    return step
