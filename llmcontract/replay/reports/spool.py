"""Text that has to wait for the totals, kept on disk so that memory does not grow with it."""

import tempfile
from collections.abc import Iterator
from typing import NamedTuple


class Stretch(NamedTuple):
    start: int
    size: int  # in bytes


class Spool:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  (it lives until `close`)
        self._size = 0

    def add(self, text: str) -> Stretch:
        """Everything is added before anything is read."""
        stretch = Stretch(self._size, self._file.write(text.encode()))
        self._size += stretch.size
        return stretch

    def read(self, stretch: Stretch) -> str:
        self._file.seek(stretch.start)
        return self._file.read(stretch.size).decode()

    def lines(self) -> Iterator[str]:
        self._file.seek(0)
        return (line.decode() for line in self._file)

    def close(self) -> None:
        self._file.close()
