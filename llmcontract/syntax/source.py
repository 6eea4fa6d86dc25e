"""Source files, and places in them."""

from typing import NamedTuple


class SourceFile(NamedTuple):
    name: str  # as shown in messages
    text: str
    path: str | None = None  # absolute; None for text that came from no file

    @classmethod
    def of(cls, name: str, text: str, path: str | None = None) -> "SourceFile":
        """A file whose text no longer shows which editor saved it."""
        return cls(name, text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"), path)


class Span(NamedTuple):
    file: SourceFile
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.file.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.file.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.file.text.rfind("\n", 0, self.start)

    def __repr__(self) -> str:
        return f"{self.file.name}:{self.line}:{self.column}"
