"""Lines in and out of file descriptors. Python's own standard streams are left alone, since threads outlive them."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress

from llmcontract.integrations.proxy import frames
from llmcontract.text import printable

_BUFFER = 2**18


def lines(descriptor: int) -> Iterator[bytes]:
    """A line over the limit comes cut short, yet still over it, and the rest of it is never held."""
    most = frames.MOST_BYTES + 8  # with room for a byte order mark and the line's end
    with open(descriptor, "rb", _BUFFER, closefd=False) as stream:
        while line := stream.readline(most):
            if len(line) == most and not line.endswith(b"\n"):
                while (rest := stream.readline(_BUFFER)) and not rest.endswith(b"\n"):
                    pass
                line += b"..."  # so that what was kept cannot pass for a whole message and its padding
            yield line


def widen(descriptor: int) -> None:
    """A message that fits its pipe is handed over in one go, without each side waking the other for every part."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # it is no pipe
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _BUFFER)


def write(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def note(text: str) -> None:
    with suppress(OSError):
        write(2, f"llmcontract: {printable(text)}\n".encode())
