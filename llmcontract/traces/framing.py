"""Cuts a stream of JSON into records without parsing them, so that other processes can."""

import codecs
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from llmcontract.errors import LogError
from llmcontract.traces.decoding import MAX_RECORD_BYTES, decode, too_large

BLOCK_BYTES = 2**20
MAX_NESTING = 1_000
MAX_MEMBERS = 100_000  # of an object too large to take whole
_HEADER_MEMBER_BYTES = 2**18

_skip = msgspec.json.Decoder(msgspec.Raw).decode
_CLOSING = {b"{": b"}", b"[": b"]", b'"': b'"'}
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_SPACE = re.compile(rb"(?:[ \t\r\n]++|\xef\xbb\xbf)++")
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_SCALAR = re.compile(_STRING + rb'|[^\s,\]}"][^\s,\]}]*+', re.DOTALL)
_UP_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|' + _STRING + rb")*+[\[\]{}]", re.DOTALL)
_FIRST_LINES = re.compile(rb"\s*+([^\n]*+)\s*+([^\n]*+)\s*+([^\n]*+)")


class Piece(NamedTuple):
    """One record, or a run of whole lines with a record on each."""

    data: bytes
    line: int
    path: str = ""  # where the record stands in the file's JSON, such as `simulations[3]`
    is_lines: bool = False
    header: bytes = b""  # for an element of an object's array: the object's text up to that array, less bulky members

    def records(self) -> Iterator["Piece"]:
        if not self.is_lines:
            yield self
            return
        for number, line in enumerate(() if self.data.isspace() else self.data.split(b"\n"), self.line):
            if line and not line.isspace():
                yield Piece(line, number)


class Framer:
    """`holds_conversations` says whether an array that begins with a given element may be streamed."""

    def __init__(self, stream: Any, holds_conversations: Callable[[Any], bool]) -> None:
        self._stream = stream
        self._holds_conversations = holds_conversations
        self._buffer = b""
        self._at = 0
        self._line = 1
        self._blank = 0  # bytes of white space that were read last

    def pieces(self) -> Iterator[Piece]:
        self._fill()
        if self._buffer.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in self._buffer[:4]:
            raise LogError("the text is not UTF-8; save the file as UTF-8")
        self._peek()
        if self._has_a_record_a_line():
            yield from self._lines()
            return
        is_first = True
        while opening := self._peek():
            if opening not in b"[{":
                raise self._fault("not valid JSON: expected an object or an array")
            if is_first and opening == b"[" and not self._is_one_of_several_arrays():
                yield from self._elements("")
            elif is_first and opening == b"{" and self._end_in_buffer() is None:
                yield from self._members()
            else:
                yield self._value()
            is_first = False

    def _is_one_of_several_arrays(self) -> bool:
        """Two lists of messages are two conversations, however long the first. Any list of parts is held whole."""
        if self._begins_with_conversation():
            return False
        while (end := self._end_in_buffer()) is None or self._after_space(end) == len(self._buffer):
            if len(self._buffer) - self._at > MAX_RECORD_BYTES or not self._fill():
                return False
        return True

    def _has_a_record_a_line(self) -> bool:
        """Within one JSON value, only `[`, `,` or `:` comes before an opening bracket. Any line may be damaged."""
        one, two, three = (line.strip() for line in _FIRST_LINES.match(self._buffer, self._at).groups())  # type: ignore[union-attr]
        if not one.endswith((b"[", b"{", b",", b":")):
            return two.startswith((b"{", b"[")) or (three.startswith(b"{") and not two.endswith((b"[", b",", b":")))
        return two.startswith(b"{") and two.endswith(b"}") and three.startswith(b"{")

    def _lines(self) -> Iterator[Piece]:
        while True:
            end = self._buffer.rfind(b"\n", self._at) + 1
            if end:
                yield self._take(end)._replace(is_lines=True)
            if not self._fill():
                yield self._take(len(self._buffer))._replace(is_lines=True)
                return

    def _elements(self, path: str, header: bytes = b"") -> Iterator[Piece]:
        self._at += 1
        index = 0
        while self._peek() != b"]":
            if index:
                self._expect(b",")
            data, line, *_ = self._value()
            yield Piece(data, line, f"{path}[{index}]", False, header)
            index += 1
        self._at += 1

    def _members(self) -> Iterator[Piece]:
        """A large object: its arrays of conversations are streamed, and the rest is put together again."""
        line, kept, size, streamed = self._line, list[bytes](), 0, False
        reached = line
        self._at += 1
        while self._peek() != b"}":
            if kept or streamed:
                self._expect(b",")
            if self._peek() != b'"':
                raise self._fault("not valid JSON: expected a field's name")
            key = self._value().data
            self._expect(b":")
            if self._peek() == b"[" and self._begins_with_conversation():
                header = b",".join([*(member for member in kept if len(member) < _HEADER_MEMBER_BYTES), key])
                yield from self._elements(decode(key), b"{" + header + b":")
                streamed = True
            elif key == b'"tasks"' and self._peek() == b"[":  # τ²-bench lists these first, as many as it has runs
                if any(number == MAX_MEMBERS for number, _ in enumerate(self._elements("tasks"))):
                    raise self._fault(f"there are more than {MAX_MEMBERS:,} tasks, which is the limit")
                kept.append(key + b":[]")
            else:
                # Blank lines stand in for the layout between members, so that a fault keeps its line number.
                kept.append(b"\n" * (self._line - reached) + key + b":" + self._value().data)
                reached = self._line
                size += len(kept[-1])
                if size > MAX_RECORD_BYTES:
                    raise self._fault(str(too_large()), line)
                if len(kept) > MAX_MEMBERS:
                    raise self._fault(f"an object has more than {MAX_MEMBERS:,} fields, which is the limit", line)
        self._at += 1
        rest = b"{" + b",".join(kept) + b"}"
        if not streamed or self._holds_conversations(decode(rest)):
            yield Piece(rest, line)

    def _begins_with_conversation(self) -> bool:
        while True:
            start = self._after_space(self._at + 1)
            if self._buffer[start : start + 1] not in (b"", b"{", b"["):
                return False
            if (end := self._end_in_buffer(start)) is not None:
                try:
                    return self._holds_conversations(decode(self._buffer[start:end]))
                except LogError:
                    return False
            if not self._fill():
                return False

    def _value(self) -> Piece:
        if self._peek() in (b",", b"]", b"}"):
            raise self._fault("not valid JSON: expected a value")
        while (end := self._end_in_buffer()) is None:
            if not self._fill():
                if self._at == len(self._buffer):
                    raise self._fault("not valid JSON: the file ends too early")
                end = len(self._buffer)  # whoever parses it will say what is wrong
                break
        return self._take(end)

    def _end_in_buffer(self, start: int | None = None) -> int | None:
        """Where the next value ends, if the buffer holds all of it."""
        buffer, start = self._buffer, self._at if start is None else start
        opening = buffer[start : start + 1]
        if opening in _CLOSING:
            try:
                _skip(memoryview(buffer)[start:])
                return buffer.rfind(_CLOSING[opening]) + 1
            except msgspec.DecodeError as error:
                # msgspec skips a value many times as fast as we can scan it, and its complaint says where it ended.
                if trailing := _TRAILING.search(str(error)):
                    return buffer.rfind(_CLOSING[opening], start, start + int(trailing[1]) - 1) + 1
                if "truncated" in str(error):
                    return None
            except (RecursionError, UnicodeDecodeError):
                pass
        if opening in (b"{", b"["):
            return self._scan(start)
        match = _SCALAR.match(buffer, start)
        return match.end() if match and match.end() < len(buffer) else None

    def _scan(self, at: int) -> int | None:
        """Counts brackets, which also passes over NaN and most malformed records."""
        depth = 0
        for _ in range(BLOCK_BYTES):
            if (match := _UP_TO_BRACKET.match(self._buffer, at)) is None:
                return None
            at = match.end()
            depth += 1 if self._buffer[at - 1] in b"[{" else -1
            if depth == 0:
                return at
            if depth > MAX_NESTING:
                raise self._fault("JSON is nested too deeply")
        raise self._fault(
            f"a record that is not strict JSON has more than {BLOCK_BYTES:,} brackets, which is the limit"
        )

    def _take(self, end: int) -> Piece:
        piece = Piece(self._buffer[self._at : end], self._line)
        self._at = end
        self._line += piece.data.count(b"\n")
        return piece

    def _peek(self) -> bytes:
        """The next byte that is not white space, or none at the end."""
        while True:
            end = self._after_space(self._at)
            self._line += self._buffer.count(b"\n", self._at, end)
            self._at = end
            if end < len(self._buffer) or not self._fill():
                return self._buffer[self._at : self._at + 1]

    def _after_space(self, at: int) -> int:
        space = _SPACE.match(self._buffer, at)
        return space.end() if space else at

    def _expect(self, mark: bytes) -> None:
        if (found := self._peek()) != mark:
            raise self._fault(
                f"not valid JSON: {f'expected {mark.decode()!r}' if found else 'the file ends too early'}"
            )
        self._at += 1

    def _fill(self) -> bool:
        """Reads on. Doubling keeps the work on a long record linear."""
        held = len(self._buffer) - self._at
        if held > MAX_RECORD_BYTES:
            raise self._fault(str(too_large()))
        more = self._stream.read(max(BLOCK_BYTES, min(held, MAX_RECORD_BYTES + 1 - held)))
        self._blank = self._blank + len(more) if more.isspace() else 0
        if self._blank > MAX_RECORD_BYTES:
            raise self._fault(f"white space runs on for more than {MAX_RECORD_BYTES // 2**20} MB, which is the limit")
        if more:
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _fault(self, problem: str, line: int | None = None) -> LogError:
        return LogError(f"line {line or self._line}: {problem}")
