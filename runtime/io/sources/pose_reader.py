"""Reads pose files and archives of them into batches, on one rank."""

from __future__ import annotations

import codecs
import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import IO, NamedTuple

from mrgraph._kernels import poses as kernel
from mrgraph.data.batch import Batch
from mrgraph.errors import InputError, Message, Option
from mrgraph.ir.scan import ScanRequest
from mrgraph.runtime.io.sources import tar
from mrgraph.runtime.io.sources.bad_files import skipping
from mrgraph.runtime.io.sources.compression import archive_codec, compression_of, is_tar
from mrgraph.runtime.io.sources.paths import storable_path
from mrgraph.runtime.io.sources.pose_batches import PoseBatcher
from mrgraph.runtime.io.sources.pose_formats import split_name
from mrgraph.runtime.io.sources.pruning import allowed_values
from mrgraph.runtime.io.sources.stream import Block, TextStream

# A file with up to this much text is *small*: all its poses go into one batch. This is not a
# setting, because results must not depend on settings.
SMALL_FILE_BYTES = 4 << 20
# The start of the error of a file that is in order, but was never meant to hold poses.
NOT_A_RESULT = "is not a docking result: "
# A pose with its atoms is a wide row. Batches of the usual size would have too few of them.
_BATCH_SIZES = 3
_UNREADABLE_ARCHIVES = (".zip", ".7z", ".tar.xz", ".txz")
_IS_LINK = "is a link within an archive; unpack the archive to read it"


class ReadOptions(NamedTuple):
    """The options of `read_poses` that do not select columns."""

    format: str | None
    encoding: str
    pseudo_atoms: bool
    # Whether a bad file gives a row with its error. If not, the error is raised.
    keeps_errors: bool
    # Whether to read to the end of a file's last line, even if that is past its listed size.
    finishes_line: bool

    def format_of(self, path: str) -> str:
        """Returns a file's format. Raises if neither `format` nor the extension gives one."""
        if path.lower().endswith(_UNREADABLE_ARCHIVES) or is_tar(path):
            raise InputError(f"{path} must be unpacked first")
        if format := self.format or split_name(path)[1]:
            return format
        raise InputError(
            Message(f"cannot infer the format of {path} from its name; pass ", Option("format"))
        )

    def may_have_poses(self, path: str) -> bool:
        """Tests by its name whether a file is one of poses, or an archive."""
        is_named_so = self.format or split_name(path)[1] or is_tar(path)
        return bool(is_named_so) or path.lower().endswith(_UNREADABLE_ARCHIVES)


class FileRange(NamedTuple):
    """The bytes of a file from `start` to `stop`. The range that ends the file has no `stop`."""

    path: str
    size: int
    start: int = 0
    stop: int | None = None
    # The position in the file of the range's first pose.
    first_position: int = 0
    # Tests, once the range has been read, whether the file has changed since it was listed.
    has_changed: Callable[[], bool] | None = None
    # Opens the file, if it is a member of an archive.
    open_member: Callable[[], IO[bytes]] | None = None


class PoseReader:
    """Parses files, and yields a batch whenever enough rows have gathered."""

    def __init__(self, options: ReadOptions, request: ScanRequest) -> None:
        self._options, self._request = options, request
        self._batcher = PoseBatcher(request, options.pseudo_atoms)
        self._wanted_paths = allowed_values(request.predicate, request.path_column)
        # The latest parser, and where in its file its text starts, if it gets the file's own bytes.
        self._parser: kernel.Parser
        self._text_start = -1

    def read(self, file: FileRange, on_progress: Callable[[float], None]) -> Iterator[Batch]:
        """Reads a file of poses or an archive. `on_progress` gets the bytes read of the range."""
        if is_tar(file.path):
            yield from self._read_archive(file, on_progress)
        elif self._is_wanted(file.path):
            yield from self._read_poses(file, on_progress)

    def add_error(self, path: str, problem: str) -> Iterator[Batch]:
        """Adds the row of a file that gives no poses at all."""
        self._batcher.add_error(path, 0, True, problem)
        return self._full_batch()

    def flush(self) -> Iterator[Batch]:
        if len(self._batcher.rows):
            yield self._batcher.take()

    def _full_batch(self) -> Iterator[Batch]:
        if self._batcher.rows.nbytes >= _BATCH_SIZES * self._request.batch_bytes:
            yield from self.flush()

    def _is_wanted(self, path: str) -> bool:
        return self._wanted_paths is None or storable_path(path) in self._wanted_paths

    def _read_poses(
        self, file: FileRange, on_progress: Callable[[float], None], checks_first: bool = False
    ) -> Iterator[Batch]:
        """With `checks_first`, no row is assigned unless the whole file can be read."""
        batcher, path, position = self._batcher, file.path, file.first_position
        is_small = file.size <= SMALL_FILE_BYTES and not file.start and file.stop is None
        try:
            for text_bytes in self._parse(file, batcher.rows):
                is_small = is_small and text_bytes <= SMALL_FILE_BYTES
                if not is_small and checks_first:
                    checks_first, checker = False, PoseReader(self._options, self._request)
                    deque(checker._read_poses(file, lambda _: None), maxlen=0)
                if not is_small:
                    on_progress(text_bytes)
                    position += batcher.assign(path, position, False, self._text_start)
                    yield from self._full_batch()
            # A range may have no poses, but a file must have some. The first range checks this.
            if not (file.start or position or batcher.unassigned_rows):
                self._check_has_poses(file)
            _check_unchanged(file)
            batcher.assign(path, position, is_small, self._text_start)
        except (InputError, OSError) as error:
            if not self._options.keeps_errors:
                raise
            cause = self._options.encoding == "utf-8" and _mistaken_form(file)
            batcher.add_error(path, position, is_small, cause or _describe(error, file))
        yield from self._full_batch()

    def _parse(self, file: FileRange, rows: kernel.Rows) -> Iterator[int]:
        """Adds the poses of a range to `rows`. Yields the bytes of text so far, block by block."""
        options, stream = self._options, self._stream(file)
        is_plain = (
            not (file.open_member or compression_of(file.path)) and stream.encoding == "utf-8"
        )
        self._text_start = file.start if is_plain else -1
        self._parser = parser = kernel.parser_for(
            options.format_of(file.path),
            not file.start,
            file.stop is None,
            options.keeps_errors,
            storable_path(split_name(file.path)[0]),
        )
        has_given_poses = False
        # The final empty block tells the parser that the input has ended.
        for block in chain(stream.blocks(), [Block(b"", 0)]):
            # The stream folds CRLF wherever it finds a CR, so unedited text has none.
            if self._text_start < 0:
                stream.reject_lone_cr(block)
            text, rows_before = block.text, len(rows)
            if error := parser.parse(text if text[-1:] in b"\n" else text + b"\n", rows):
                # A file that has given poses is a result, even if it also has a receptor.
                is_first = not file.start and len(rows) == rows_before and not has_given_poses
                if options.keeps_errors and is_first and error[1] == kernel.receptor_error:
                    raise InputError(NOT_A_RESULT + error[1])
                raise stream.error(*error)
            has_given_poses |= len(rows) > rows_before
            if text:
                yield block.offset + len(text)

    def _stream(self, file: FileRange) -> TextStream:
        # AutoDock's logs contain stray bytes that are not valid UTF-8.
        return TextStream(
            file.path,
            self._options.encoding,
            "strict",
            self._request.block,
            start=file.start,
            stop=file.size if file.stop is None else file.stop,
            validate=False,
            lone_cr="auto",
            finishes_line=file.stop is None and self._options.finishes_line,
            open_member=file.open_member,
            on_edit=self._forget_text_start,
        )

    def _forget_text_start(self) -> None:
        self._text_start = -1

    def _check_has_poses(self, file: FileRange) -> None:
        """Raises unless a pose follows the first range of a file, which has none itself."""
        if file.stop is not None:
            rows = kernel.Rows([])
            if any(len(rows) for _ in self._parse(file._replace(stop=None), rows)) or len(rows):
                return
        format = self._options.format_of(file.path)
        if not self._options.keeps_errors:
            raise InputError(
                Message(
                    f"{file.path} contains no poses in the {format} format;"
                    " leave it out if it is a receptor's file or a failed run's, or check ",
                    Option("format"),
                    " and ",
                    Option("encoding"),
                )
            )
        if self._parser.has_other_molecules:
            raise InputError(f"{NOT_A_RESULT}it has only side chains or waters")
        raise InputError(f"has no poses in the {format} format; did its docking run fail?")

    def _read_member(self, member: tar.Member) -> Iterator[Batch]:
        if member.open and member.size:
            inside = FileRange(member.path, member.size, open_member=member.open)
            yield from self._read_poses(inside, lambda _: None, self._request.bad_files is not None)
        elif self._options.keeps_errors:
            yield from self.add_error(member.path, "is empty" if member.open else _IS_LINK)
        elif not member.open:
            raise InputError(f"{member.path} {_IS_LINK}")

    def _read_archive(
        self, file: FileRange, on_progress: Callable[[float], None]
    ) -> Iterator[Batch]:
        has_pose_files = False

        def wants(path: str) -> bool:
            nonlocal has_pose_files
            has_pose_files |= (may_have_poses := self._options.may_have_poses(path))
            return may_have_poses and self._is_wanted(path)

        found = tar.members(file.path, file.start, file.stop, wants, self._request.spill_dir)
        try:
            for member in found:
                with skipping(member.path, self._request.bad_files):
                    yield from self._read_member(member)
                self._batcher.drop_unassigned()
                on_progress(member.position - file.start)
            # The last range has seen every header.
            if file.stop is None:
                _check_unchanged(file)
                if not has_pose_files:
                    raise InputError(f"{file.path} {NOT_A_RESULT}it holds no pose files")
        except (InputError, OSError) as error:
            if not self._options.keeps_errors:
                raise
            # Each range of a large archive may find an error, like those of any large file.
            is_small = file.size <= SMALL_FILE_BYTES
            self._batcher.add_error(file.path, 0, is_small, _describe(error, file))


def _check_unchanged(file: FileRange) -> None:
    if file.has_changed and file.has_changed():
        raise InputError("changed while the job was running")


def _describe(error: InputError | OSError, file: FileRange) -> str:
    """Returns an error's text without the file's path, which has a column of its own."""
    if isinstance(error, OSError):
        return f"cannot be read: {error.strerror or error}"
    return str(error).removeprefix(file.path).lstrip(", ")


def _mistaken_form(file: FileRange) -> str | None:
    """Returns why a file that was read as plain UTF-8 cannot be that, if its start shows it."""
    with (
        contextlib.suppress(OSError),
        (file.open_member or partial(open, file.path, "rb"))() as data,
    ):
        start = data.read(2)
        if start == b"\x1f\x8b" and not archive_codec(file.path):
            return "is compressed with gzip, but its name does not end in .gz"
        if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            return "is in UTF-16; save it as UTF-8, or name that encoding"
    return None
