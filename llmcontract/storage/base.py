"""What every store provides, and how one is named by a URL."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from threading import Lock

from llmcontract.errors import Error

TIMEOUT = 10.0  # seconds that an operation waits for a locked or silent store
MOST_IN_MEMORY = 10_000
_URLS = "write sqlite:///path/to/file.db or redis://host:6379/0"

# The conversation's record, if there is one, and the function that replaces it and commits.
Held = tuple[bytes | None, Callable[[bytes], None]]


class StoreError(Error):
    """A store cannot be used. A guard turns this into a refusal wherever it can answer with a verdict."""

    rule = "<store>"


class AuditError(StoreError):
    """The audit log cannot be written."""

    rule = "<audit>"


class Store:
    name: str  # the same in every process that means this store; holds no password
    lasts = True  # beyond this process
    forgets = False  # whether a conversation may vanish without anything being wrong

    def hold(self, conversation: str) -> AbstractContextManager[Held]:
        """Keeps everyone else out of the conversation meanwhile. Raises only StoreError."""
        raise NotImplementedError


class MemoryStore(Store):
    """For adapters that need transactions within one process."""

    lasts = False
    forgets = True

    def __init__(self) -> None:
        self.name = f"memory:{os.urandom(8).hex()}"
        self.records: dict[str, bytes] = {}
        self._lock = Lock()

    @contextmanager
    def hold(self, conversation: str) -> Iterator[Held]:
        with self._lock:
            if conversation not in self.records and len(self.records) >= MOST_IN_MEMORY:
                raise StoreError(f"{MOST_IN_MEMORY:,} conversations are in memory, which is the limit; end some")
            yield self.records.get(conversation), lambda record: self.records.__setitem__(conversation, record)


def open_store(url: str | Store) -> Store:
    """Checks the URL. Nothing is reached until the store is first used."""
    if isinstance(url, Store):
        return url
    if not isinstance(url, str):
        raise StoreError(f"a store is named by a URL, not by a {type(url).__name__}; {_URLS}")
    scheme, _, rest = url.strip().partition("://")
    if scheme.lower() == "sqlite":
        from llmcontract.storage.sqlite import SqliteStore

        path, _, query = rest.partition("?")
        options = _options(query)
        expire, timeout = _seconds(options, "expire"), _seconds(options, "timeout")
        if options:
            raise StoreError(f"a SQLite store has no option `{next(iter(options))}`; it takes expire and timeout")
        return SqliteStore(path, expire, timeout or TIMEOUT)
    if scheme.lower() in ("redis", "rediss", "unix"):
        return _redis(f"{scheme.lower()}://{rest}")
    raise StoreError(f"`{scheme.partition(':')[0][:60]}` names no kind of store; {_URLS}")


@lru_cache(maxsize=32)  # guards share its connections
def _redis(url: str) -> Store:
    try:
        from llmcontract.storage.redis import RedisStore
    except ImportError:
        raise StoreError("a Redis store needs the redis package: pip install redis") from None
    address, _, query = url.partition("?")
    options = _options(query)
    expire, timeout = _seconds(options, "expire"), _seconds(options, "timeout")
    return RedisStore(address, options.pop("prefix", "llmcontract"), options, expire, timeout or TIMEOUT)


def _options(query: str) -> dict[str, str]:
    return {name.lower(): value for name, _, value in (pair.partition("=") for pair in query.split("&") if pair)}


def _seconds(options: dict[str, str], name: str) -> float | None:
    if name not in options:
        return None
    text = options.pop(name)
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < 1e10:
        raise StoreError(f"a store's `{name}` is a number of seconds above zero, not {text[:40]!r}")
    return seconds
