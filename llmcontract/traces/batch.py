"""Reading logs: cheap batches of raw records in one process, and their conversations in any."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, takewhile
from typing import Any, NamedTuple

from llmcontract.errors import LogError
from llmcontract.text import printable
from llmcontract.traces.conversation import Conversation, Transcript
from llmcontract.traces.decoding import BadJson, decode
from llmcontract.traces.files import READ_ERRORS, files_in, opened
from llmcontract.traces.framing import Framer, Piece
from llmcontract.traces.inspect_archive import pieces_in
from llmcontract.traces.reader import PartFormat
from llmcontract.traces.values import SHAPE_ERRORS, explain
from llmcontract.traces.wrappers import Finder, Found

BATCH_BYTES = 2**20
MAX_BAD_RECORDS = 1_000  # in a row
# A log of messages, frames or spans is read whole, since any of its records may belong to any conversation.
MAX_WHOLE_LOG_BYTES = 256 * 2**20
MAX_WHOLE_LOG_LINES = 1_000_000
MAX_WHOLE_LOG_ELEMENTS = 100_000  # of a JSON array, whose ends take longer to find than a line's

_PIECE_BYTES = 64  # what a piece costs beyond its data
_GAVE_UP = f"{MAX_BAD_RECORDS:,} records in a row cannot be read"

PathLike = str | os.PathLike[str]


class Batch(NamedTuple):
    """Unparsed records of one file. It can be pickled, and read where the file is not.

    `read` numbers conversations from 0 and leaves `id` empty where the log has none. To number them as in their
    file, keep an offset: set it to 0 at a batch that is `first`, call `conversation.placed(offset)`, and after each
    batch add the number of items that it gave, errors included.
    """

    file: str
    first: bool  # no earlier batch is of this file
    pieces: tuple[Piece, ...] = ()
    format: str | None = None  # as the user named it
    problem: str | None = None  # what stopped the reading of the file after these records

    @property
    def size(self) -> int:
        """Bytes of JSON."""
        return sum(len(piece.data) for piece in self.pieces)

    def read(self) -> Iterator[Conversation | LogError]:
        finder = Finder(self.format)
        try:
            parts_of = _detect(self.pieces, finder) if self.first else None
        except LogError as error:
            yield self._error(self.problem or str(error))
            return
        records = _records(self.pieces)
        items = finder.gather(parts_of, map(_placed_value, records)) if parts_of else _conversations_in(records, finder)
        index = bad = 0
        for item in items:
            bad = bad + 1 if isinstance(item, str) else 0
            if bad > MAX_BAD_RECORDS:
                last = self.pieces[-1]
                yield self._error(f"{_GAVE_UP}, so the rest up to line {last.line + _count(last) - 1} is skipped")
                break
            yield self._error(item) if isinstance(item, str) else item.conversation(self.file, index)
            # A record that cannot be read keeps its place, so that mending it moves no other conversation.
            index += parts_of is None or isinstance(item, Transcript)
        if self.problem:
            yield self._error(self.problem)

    def _error(self, problem: str) -> LogError:
        return LogError(printable(f"{self.file}: {problem}"))


def read_conversations(
    *paths: PathLike, format: str | None = None, on_error: Callable[[LogError], object] | None = None
) -> Iterator[Conversation]:
    """The conversations in files, folders, patterns and "-" (standard input), in order.

    A problem is raised as a `LogError` or, if `on_error` is given, handed to it while the reading goes on.
    """
    offset = 0
    for batch in batches(*paths, format=format):
        start = offset = 0 if batch.first else offset
        for item in batch.read():
            offset += 1
            if isinstance(item, Conversation):
                yield item.placed(start)
            elif on_error is None:
                raise item
            else:
                on_error(item)


def batches(*paths: PathLike, format: str | None = None) -> Iterator[Batch]:
    """Batches of about `BATCH_BYTES`, in order. Problems with a file come out of `Batch.read`, in their place."""
    finder = Finder(format)
    for path in (os.fspath(given) for given in paths):
        try:
            files = files_in(path)
        except (LogError, ValueError) as error:
            yield Batch(path, True, problem=str(error))
            continue
        for file in files:
            yield from _batches_of(file, finder)


def _batches_of(file: str, finder: Finder) -> Iterator[Batch]:
    first, held, size, problem = True, list[Piece](), 0, None
    pieces = _pieces_of(file, finder)
    try:
        for piece in pieces:
            if size >= BATCH_BYTES:
                full, held, size = held, [], 0
                if first and _detect(full, finder):
                    held = _whole_log(chain(full, [piece], pieces))
                    break
                # Usually a batch has too few records to be junk, and then this process need not look inside.
                records = piece.line - full[0].line if piece.is_lines else len(full)
                if not first and records > MAX_BAD_RECORDS and _is_junk(full, finder):
                    raise LogError(f"line {full[0].line}: {_GAVE_UP}, so the rest of the file is skipped")
                yield Batch(file, first, tuple(full), finder.forced)
                first = False
            held.append(piece)
            size += len(piece.data) + _PIECE_BYTES
    except LogError as error:
        problem = str(error)
    except READ_ERRORS as error:
        problem = f"cannot be read: {getattr(error, 'strerror', None) or error}"
    yield Batch(file, first, tuple(held), finder.forced, problem)


def _whole_log(pieces: Iterable[Piece]) -> list[Piece]:
    held, size, count = [], 0, 0
    for piece in pieces:
        held.append(piece)
        size, count = size + len(piece.data), count + _count(piece)
        if size > MAX_WHOLE_LOG_BYTES or count > MAX_WHOLE_LOG_LINES or len(held) > MAX_WHOLE_LOG_ELEMENTS:
            raise LogError(
                f"a log of messages, frames or spans is limited to {MAX_WHOLE_LOG_BYTES // 2**20} MB and "
                f"{MAX_WHOLE_LOG_LINES:,} lines or {MAX_WHOLE_LOG_ELEMENTS:,} elements; split it by conversation"
            )
    return held


def _count(piece: Piece) -> int:
    return piece.data.count(b"\n") if piece.is_lines else 1


def _pieces_of(file: str, finder: Finder) -> Iterator[Piece]:
    with opened(file) as (stream, is_zip):
        if is_zip:
            yield from pieces_in(stream)
        else:
            yield from Framer(stream, lambda value: _layout_of(value, finder) is True).pieces()


def _layout_of(value: Any, finder: Finder, streamed: bool = False) -> PartFormat | bool:
    """The format of which a record is a part, or else whether it holds conversations of its own."""
    try:
        return (not streamed and finder.part_format(value)) or bool(finder.find(value))
    except SHAPE_ERRORS:
        return False


def _records(pieces: Iterable[Piece]) -> Iterator[Piece]:
    return (record for piece in pieces for record in piece.records())


def _layouts(pieces: Iterable[Piece], finder: Finder) -> Iterator[PartFormat | bool]:
    for record in islice(_records(pieces), MAX_BAD_RECORDS):
        yield _layout_of(_placed_value(record)[1], finder, record.header != b"")


def _is_junk(pieces: Sequence[Piece], finder: Finder) -> bool:
    return len(list(takewhile(operator.not_, _layouts(pieces, finder)))) == MAX_BAD_RECORDS


def _detect(pieces: Sequence[Piece], finder: Finder) -> PartFormat | None:
    """The format whose parts the records are, if they are parts. The first record that is recognised decides."""
    if layout := next(filter(None, _layouts(pieces, finder)), None):
        return layout if isinstance(layout, PartFormat) else None
    for place, value in map(_placed_value, _records(pieces)):
        raise LogError(f"{place}: {value if isinstance(value, LogError) else finder.unknown(value)}")
    raise LogError("the file holds no conversation")


def _placed_value(record: Piece) -> tuple[str, Any]:
    """A record's place, and its value or why it has none."""
    try:
        value, line = decode(record.data), record.line
    except BadJson as error:
        value, line = error, record.line + error.lines_in
    return (f"line {line}, {record.path}" if record.path else f"line {line}"), value


def _conversations_in(records: Iterable[Piece], finder: Finder) -> Iterator[Transcript | str]:
    headers: dict[bytes, dict[str, Any]] = {}
    for record in records:
        place, value = _placed_value(record)
        try:
            if isinstance(value, LogError):
                raise value
            if record.header and record.header not in headers:
                headers[record.header] = decode(record.header + b"null}")
            found = finder.find_within(headers[record.header], value) if record.header else finder.find(value)
        except (LogError, *SHAPE_ERRORS) as error:
            yield f"{place}: {explain(error)}"
            continue
        for one in found or [Found(None, value, "", {}, {})]:
            for item in finder.read(one):
                if isinstance(item, Transcript):
                    item.line = record.line
                yield f"{place}: {item}" if isinstance(item, str) else item
