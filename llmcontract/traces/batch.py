"""Reading logs: cheap batches of raw records in one process, and their conversations in any."""

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from llmcontract.errors import LogError
from llmcontract.text import printable
from llmcontract.traces.conversation import Conversation, Transcript
from llmcontract.traces.decoding import BadJson, decode
from llmcontract.traces.files import READ_ERRORS, files_in, opened
from llmcontract.traces.formats import TABLE
from llmcontract.traces.framing import Framer, Piece
from llmcontract.traces.inspect_archive import pieces_in
from llmcontract.traces.reader import PartFormat
from llmcontract.traces.values import SHAPE_ERRORS, explain
from llmcontract.traces.wrappers import Finder, Found

BATCH_BYTES = 2**20
MAX_RECORDS_TO_DETECT = 1_000
# A log of messages, frames or spans is read whole, since any of its records may belong to any conversation.
MAX_WHOLE_LOG_BYTES = 256 * 2**20
MAX_WHOLE_LOG_RECORDS = 1_000_000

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
    parts_of: int | None = None  # the format's row in the table, if the records are parts of conversations
    problem: str | None = None  # what stopped the reading of the file after these records

    @property
    def size(self) -> int:
        """Bytes of JSON."""
        return sum(len(piece.data) for piece in self.pieces)

    def read(self) -> Iterator[Conversation | LogError]:
        finder = Finder(self.format)
        records = (record for piece in self.pieces for record in piece.records())
        parts_of = None if self.parts_of is None else TABLE[self.parts_of]
        if isinstance(parts_of, PartFormat):
            items = finder.gather(parts_of, map(_placed_value, records))
        else:
            items = _conversations_in(records, finder)
        index = 0
        for item in items:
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
    batch = Batch(file, True, format=finder.forced)
    held: list[Piece] = []
    size = count = 0
    pieces = _pieces_of(file, finder)
    try:
        parts_of = _detect(pieces, held, finder)
        batch = batch._replace(parts_of=None if parts_of is None else TABLE.index(parts_of))
        sampled, held = held, []
        for piece in chain(sampled, pieces):
            if parts_of is None and size >= BATCH_BYTES:
                yield batch._replace(pieces=tuple(held))
                batch, held, size = batch._replace(first=False), [], 0
            held.append(piece)
            size += len(piece.data) + 64  # a piece has a cost of its own
            if parts_of is not None:
                count += piece.data.count(b"\n") if piece.is_lines else 1
                if size > MAX_WHOLE_LOG_BYTES or count > MAX_WHOLE_LOG_RECORDS:
                    batch, held = batch._replace(parts_of=None), []
                    raise LogError(
                        f"a log of messages, frames or spans is limited to {MAX_WHOLE_LOG_BYTES // 2**20} MB and "
                        f"{MAX_WHOLE_LOG_RECORDS:,} records; split it by conversation"
                    )
    except LogError as error:
        batch = batch._replace(problem=str(error))
    except READ_ERRORS as error:
        batch = batch._replace(problem=f"cannot be read: {getattr(error, 'strerror', None) or error}")
    yield batch._replace(pieces=tuple(held))


def _pieces_of(file: str, finder: Finder) -> Iterator[Piece]:
    with opened(file) as (stream, is_zip):
        if is_zip:
            yield from pieces_in(stream)
        else:
            yield from Framer(stream, lambda value: _layout_of(value, finder) is True).pieces()


def _layout_of(value: Any, finder: Finder) -> PartFormat | bool:
    """The format of which a record is a part, or else whether it holds conversations of its own."""
    try:
        return finder.part_format(value) or bool(finder.find(value))
    except SHAPE_ERRORS:
        return False


def _detect(pieces: Iterator[Piece], held: list[Piece], finder: Finder) -> PartFormat | None:
    """The first record that is recognised decides how the file is read. The pieces looked at go into `held`."""
    problem, left, size = None, MAX_RECORDS_TO_DETECT, 0
    sampled = []
    for piece in pieces:
        sampled.append(piece)
        for record in islice(piece.records(), left):
            place, value = _placed_value(record)
            if layout := bool(record.header) or _layout_of(value, finder):
                held += sampled
                return None if layout is True else layout
            if problem is None:
                problem = f"{place}: {value if isinstance(value, LogError) else finder.unknown(value)}"
            left -= 1
        size += len(piece.data)
        if not left or size > MAX_WHOLE_LOG_BYTES // 8:
            break
    raise LogError(problem or "the file holds no conversation")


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
                yield f"{place}: {item}" if isinstance(item, str) else item
