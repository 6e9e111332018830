"""Describes a chain of maps over a source, and compares two such descriptions."""

import dataclasses
import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from mrgraph.driver.job_identity.values import Digester
from mrgraph.ir.identity import digest
from mrgraph.ir.map import Step
from mrgraph.ir.scan import Listing, Scan, Source
from mrgraph.runtime.io.sources.file_groups import FileGroup
from mrgraph.runtime.io.splits import fixed_ranges

# The description of a job, in the form that its job file has.
Job = dict[str, Any]

# An input up to this size is known by its contents, so it may be copied or generated anew.
_MAX_CHECKSUMMED_FILES, _MAX_CHECKSUMMED_BYTES = 1000, 64 << 20
# The files stand for the first four. The others say nothing about the rows.
_IGNORED_FIELDS = ("paths", "root", "folder", "run_id", "origin", "side")
_DATA_FIELDS = ("records", "arrays")
_MAX_LISTED_CHANGES = 5


def describe_job(scan: Scan, listing: Listing, steps: Sequence[Step]) -> Job:
    """Returns the description of some steps over a scan, which has given this listing."""
    digester = Digester()
    described = _describe_steps(digester, scan, steps)
    if state := digester.finder.written_places():
        # The first digester keeps the objects alive whose ids these are.
        described = _describe_steps(Digester(state), scan, steps)
    ranges = fixed_ranges(listing.splits, scan.source.split_overhead)
    return described | {
        "files": _describe_files(listing),
        "ranges": digest([(part.path, part.start, part.stop) for part in ranges]),
        "python": "{}.{}".format(*sys.version_info),
    }


def _describe_steps(digester: Digester, scan: Scan, steps: Sequence[Step]) -> Job:
    verb = scan.origin.verb
    options = dict(_options(scan.source))
    options |= {"include_path": scan.path_column, "include_position": scan.position_column}
    digests = [
        digester.named(f"the data of {verb}", value)
        if name in _DATA_FIELDS
        else name + digester.named(f"the option {name} of {verb}", value)
        for name, value in options.items()
    ]
    described = [[verb, digester.digest([type(scan.source).__name__, *digests])]]
    for step in steps:
        parameters = [type(step).__name__, dict(_options(step))]
        described.append([step.label()[:80], digester.digest(parameters)])
    return {"steps": described, "parts": digester.parts}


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


def _describe_files(listing: Listing) -> dict[str, str]:
    """Returns the size of each file, with its checksum or else the time of its last change."""
    paths: dict[str, None] = {}
    for split in listing.splits:
        group = split.details.files() if isinstance(split.details, FileGroup) else [split]
        paths.update((file.path, None) for file in group if file.path)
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
    if not found and [d for _, d in earlier["steps"]] != [d for _, d in job["steps"]]:
        found = list(_changed_steps(earlier, job))
        if earlier["python"] != job["python"]:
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


def _changed_steps(earlier: Job, job: Job) -> Iterator[str]:
    old_labels, labels = ([label for label, _ in each["steps"]] for each in (earlier, job))
    if old_labels != labels:
        yield f"the steps were {' -> '.join(old_labels)}, and are now {' -> '.join(labels)}"
        return
    old_parts, parts = earlier["parts"], job["parts"]
    changed = [label for label, text in parts.items() if old_parts.get(label, text) != text]
    for label in changed or sorted(parts.keys() ^ old_parts.keys()):
        old, new = old_parts.get(label, ""), parts.get(label, "")
        has_numbers = old.startswith("=") and new.startswith("=")
        yield f"{label} has changed" + f" from {old[1:]} to {new[1:]}" * has_numbers
    if parts == old_parts:
        pairs = zip(earlier["steps"], job["steps"], strict=True)
        yield from (f"the step {new[0]} has changed" for old, new in pairs if old != new)
