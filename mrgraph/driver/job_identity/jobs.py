"""Describes a chain of maps over a source, and compares two such descriptions."""

import contextlib
import dataclasses
import hashlib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mrgraph.driver.job_identity.arrays import arrow_pieces
from mrgraph.driver.job_identity.state import Parts, note_run
from mrgraph.driver.job_identity.values import Digester, hashed
from mrgraph.driver.warn import warn
from mrgraph.ir.identity import digest
from mrgraph.ir.map import ApplyItems, Step
from mrgraph.ir.scan import Listing, Scan, Source
from mrgraph.runtime.io.sources.file_groups import FileGroup
from mrgraph.runtime.io.sources.memory import MemorySource, SequenceSource
from mrgraph.runtime.io.splits import fixed_ranges

# The description of a job, in the form that its job file has.
Job = dict[str, Any]

# An input up to this size is known by its contents, so it may be copied or generated anew.
_MAX_CHECKSUMMED_FILES, _MAX_CHECKSUMMED_BYTES = 1000, 64 << 20
# The files stand for the first four. The others say nothing about the rows.
_IGNORED_FIELDS = ("paths", "root", "folder", "run_id", "origin", "side")
_DATA_FIELDS = ("records", "arrays")
_MAX_LISTED_CHANGES = 5
# An item may contain itself, so paths are looked for only this deep.
_MAX_ITEM_DEPTH = 3
_STEP = "the step "

# The steps that were last described, with their parts at that time.
_described: list[tuple[Sequence[Step], Parts]] = []


def describe_job(scan: Scan, listing: Listing, steps: Sequence[Step]) -> Job:
    """Returns the description of some steps over a scan, which has given this listing.

    It warns of each object that cannot be compared.
    """
    digester = Digester()
    described = [_describe_step(digester, step) for step in steps]
    _described[:] = [(steps, {label: list(parts) for label, parts in digester.parts.items()})]
    described.insert(0, _describe_source(digester, scan))
    warn([(scan.origin, _opaque_warning(*each)) for each in digester.opaque], rank=0)
    ranges = fixed_ranges(listing.splits, scan.source.split_overhead)
    return {
        "steps": described,
        "parts": {
            label: [_joined([p.digest for p in parts]), _joined([p.alternative for p in parts])]
            for label, parts in digester.parts.items()
        },
        "details": digester.details,
        "keys": {
            label: [hashed(*sorted(orders)), hashed(*sorted(set(orders.values())))]
            for label, orders in digester.key_orders.items()
        },
        "files": _describe_files(listing, _files_among_items(scan, steps)),
        "ranges": digest([(part.path, part.start, part.stop) for part in ranges]),
        "python": "{}.{}".format(*sys.version_info),
    }


@contextlib.contextmanager
def noting_state() -> Iterator[None]:
    """Surrounds the describing and the running of a job, to note what its functions change."""
    try:
        yield
    finally:
        if _described:
            (steps, before), digester = _described.pop(), Digester()
            for step in steps:
                _describe_step(digester, step)
            note_run(before, digester.parts)


def _describe_step(digester: Digester, step: Step) -> list[str]:
    label = step.label()[:80]
    parts = [name + digester.part(_STEP + label, value, name) for name, value in _options(step)]
    return [label, hashed(type(step).__name__, *parts)]


def _describe_source(digester: Digester, scan: Scan) -> list[str]:
    verb, parts = scan.origin.verb, []
    options = dict(_options(scan.source))
    options |= {"include_path": scan.path_column, "include_position": scan.position_column}
    if isinstance(source := scan.source, MemorySource) and (locations := source.locations(scan)):
        # An array that is in no known file can be told only by its values.
        stored = {
            name: [hashed(*map(hashed, arrow_pieces(rows))) for rows in source.stored_values(name)]
            if location is None
            else repr(tuple(location))
            for name, location in locations.items()
        }
        options["arrays"] = options["arrays"] | stored
    for name, value in options.items():
        kind = "data" if name in _DATA_FIELDS else f"option {name}"
        parts.append(digester.part(f"the {kind} of {verb}", value))
    return [verb, hashed(type(scan.source).__name__, *parts)]


def _joined(digests: list[str]) -> str:
    """Keeps a number readable, if it is the only one under its label."""
    return digests[0] if len(set(digests)) == 1 else hashed(*digests)


def _opaque_warning(label: str, class_name: str) -> str:
    return (
        f"a resumed checkpoint cannot tell whether the {class_name} in {label} has changed. If it"
        " affects the results, make it in your function from values that can be compared"
    )


def _options(owner: Source | Step) -> Iterator[tuple[str, Any]]:
    """Leaves out the fields that have their defaults, so that a later release may add some."""
    for field in dataclasses.fields(owner):
        value = getattr(owner, field.name)
        if isinstance(value, Source):
            yield from _options(value)
        elif field.name not in _IGNORED_FIELDS and not (
            type(value) is type(field.default) and value == field.default
        ):
            yield field.name, value


def _files_among_items(scan: Scan, steps: Sequence[Step]) -> Iterator[str]:
    """Yields the files and folders that the items of `from_map` are, or are made from."""
    if isinstance(scan.source, SequenceSource) and any(isinstance(s, ApplyItems) for s in steps):
        for item in scan.source.records:
            yield from _paths_in(item, _MAX_ITEM_DEPTH)


def _paths_in(item: Any, depth: int) -> Iterator[str]:
    if isinstance(item, str | os.PathLike):
        path = os.fsdecode(item)
        if os.path.isfile(path) or (os.path.isdir(path) and _is_zarr_store(path)):
            yield os.path.abspath(path)
    elif depth and (isinstance(item, dict | list | tuple) or dataclasses.is_dataclass(type(item))):
        if not isinstance(item, dict | list | tuple):
            item = [getattr(item, field.name, None) for field in dataclasses.fields(item)]
        for member in item.values() if isinstance(item, dict) else item:
            yield from _paths_in(member, depth - 1)


def _is_zarr_store(folder: str) -> bool:
    """Any other folder may be one that the job writes to, or may be as large as "/"."""
    names = "zarr.json", ".zarray", ".zgroup"
    return any(os.path.isfile(os.path.join(folder, name)) for name in names)


def _describe_files(listing: Listing, item_files: Iterable[str]) -> dict[str, str]:
    """Returns the size of each file, with its checksum or else the time of its last change."""
    paths: dict[str, None] = {}
    for split in listing.splits:
        group = split.details.files() if isinstance(split.details, FileGroup) else [split]
        paths.update((file.path, None) for file in group if file.path)
    others = dict.fromkeys([*listing.other_files, *item_files])
    paths.update(others)
    members = {path: _files_in(path) for path in filter(os.path.isdir, others)}
    versions = _versions([file for path in paths for file in members.get(path, [path])])
    for folder, files in members.items():
        own = [versions[file].partition(" ") for file in files]
        size = sum(int(size) for size, _, _ in own if size.isdecimal())
        kind = "sha256:" * any(":" in version for _, _, version in own)
        versions[folder] = f"{size} {kind}{hashed(*files, *map(''.join, own))}"
    return {path: versions[path] for path in paths}


def _files_in(folder: str) -> list[str]:
    return sorted(os.path.join(root, name) for root, _, names in os.walk(folder) for name in names)


def _versions(paths: Sequence[str]) -> dict[str, str]:
    sizes, versions = {}, dict.fromkeys(paths, "unreadable")
    for path in filter(os.path.isfile, paths):
        status = os.stat(path)
        sizes[path], versions[path] = status.st_size, f"{status.st_size} {status.st_mtime_ns}"
    if len(sizes) <= _MAX_CHECKSUMMED_FILES and sum(sizes.values()) <= _MAX_CHECKSUMMED_BYTES:
        for path in (path for path in sizes if os.access(path, os.R_OK)):
            with open(path, "rb") as file:
                checksum = hashlib.file_digest(file, "sha256").hexdigest()[:16]
            versions[path] = f"{sizes[path]} sha256:{checksum}"
    return versions


def changes(earlier: Job, job: Job) -> str:
    """Returns what keeps a job from continuing an earlier one, or "" if nothing does."""
    found = list(_changed_files(earlier["files"], job["files"]))
    if not found:
        found = _changed_steps(earlier, job)
        if found and earlier["python"] != job["python"]:
            found.append(f"it was begun with Python {earlier['python']}")
    if not found and earlier["ranges"] != job["ranges"]:
        found = ["the input is in another order, or this release divides it differently"]
    if len(found) > _MAX_LISTED_CHANGES:
        found[_MAX_LISTED_CHANGES:] = [f"and {len(found) - _MAX_LISTED_CHANGES:,} more"]
    return "; ".join(found)


def _changed_files(earlier: dict[str, str], files: dict[str, str]) -> Iterator[str]:
    added = [path for path in files if path not in earlier]
    removed = [path for path in earlier if path not in files]
    yield from (f"the file {path} was added" for path in added)
    yield from (f"the file {path} was removed from the input" for path in removed)
    for path, version in files.items():
        # The input may have grown past the size up to which contents are compared.
        old, new = earlier.get(path, version).split(), version.split()
        is_comparable = (":" in old[-1]) == (":" in new[-1])
        if old[0] != new[0] or (old != new and is_comparable):
            yield f"the file {path} has changed"


def _changed_steps(earlier: Job, job: Job) -> list[str]:
    old_parts, parts = earlier["parts"], job["parts"]
    # If only one job has a part, the part or the step that refers to it differs too.
    changed = [label for label, new in parts.items() if not {*new} & {*old_parts.get(label, new)}]
    if not changed and [d for _, d in earlier["steps"]] == [d for _, d in job["steps"]]:
        return []
    old_labels, labels = ([label for label, _ in each["steps"]] for each in (earlier, job))
    if old_labels != labels:
        return [f"the steps were {' -> '.join(old_labels)}, and are now {' -> '.join(labels)}"]
    reordered = [label for label in changed if _is_reordered(earlier, job, label)]
    found = [
        f"the order of a dict in {label} has changed (if it comes from a set or a run, sort it)"
        for label in reordered
    ]
    found += [
        _change(label, old_parts[label][0], parts[label][0])
        for label in changed
        if label not in reordered and not label.startswith(_STEP)
    ]
    found += [
        _change(label, old, new)
        for label, new in job["details"].items()
        if (old := earlier["details"].get(label, new)) != new
    ]
    steps = [_STEP + step[0] for step in job["steps"] if step not in earlier["steps"]]
    others = changed or sorted(parts.keys() ^ old_parts.keys()) or steps
    return found or [f"{label} has changed" for label in others] or ["the steps have changed"]


def _is_reordered(earlier: Job, job: Job, label: str) -> bool:
    old, new = earlier["keys"].get(label), job["keys"].get(label)
    return bool(old and new and old[0] != new[0] and old[1] == new[1])


def _change(label: str, old: str, new: str) -> str:
    has_numbers = old.startswith("=") and new.startswith("=")
    return f"{label} has changed" + f" from {old[1:]} to {new[1:]}" * has_numbers
