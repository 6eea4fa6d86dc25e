"""Conversations in one SQLite file, for the processes of one machine."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from llmcontract.storage.base import Held, Store, StoreError

_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS llmcontract_conversations (id TEXT PRIMARY KEY, record BLOB NOT NULL, expires REAL)",
    "CREATE INDEX IF NOT EXISTS llmcontract_expiry ON llmcontract_conversations (expires) WHERE expires IS NOT NULL",
)
_READ = "SELECT CAST(record AS BLOB) FROM llmcontract_conversations WHERE id = ? AND (expires IS NULL OR expires > ?)"
_WRITE = "INSERT OR REPLACE INTO llmcontract_conversations VALUES (?, ?, ?)"
_SWEEP = """DELETE FROM llmcontract_conversations
    WHERE rowid IN (SELECT rowid FROM llmcontract_conversations WHERE expires <= ? LIMIT 16)"""


class SqliteStore(Store):
    """Connects for each transaction, so that forks, threads and a file that is replaced need no care."""

    def __init__(self, path: str, expire: float | None, timeout: float, folder: str = "") -> None:
        if not path.startswith("/") or path.lstrip("/") in ("", ":memory:") or "\0" in path:
            raise StoreError("a SQLite store is a file; write sqlite:///relative.db or sqlite:////absolute.db")
        self._path = os.path.abspath(os.path.join(folder, os.path.expanduser(path[1:])))
        self._expire, self._timeout, self.forgets = expire, timeout, bool(expire)
        self.name = f"sqlite:///{self._path}"

    @contextmanager
    def hold(self, conversation: str) -> Iterator[Held]:
        def save(record: bytes) -> None:
            now = time.time()
            database.execute(_WRITE, (conversation, record, self._expire and now + self._expire))
            database.execute(_SWEEP, (now,))
            database.execute("COMMIT")

        try:
            self._create()
            with closing(sqlite3.connect(self._path, timeout=self._timeout, isolation_level=None)) as database:
                database.execute("BEGIN IMMEDIATE")
                for statement in _SCHEMA:
                    database.execute(statement)
                row = database.execute(_READ, (conversation, time.time())).fetchone()
                yield (row[0] or b"") if row else None, save
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"the store {self.name} cannot be used: {error}") from None

    def _create(self) -> None:
        """Only its owner may read it: it holds what the contract remembers."""
        if not os.path.exists(self._path):
            os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
            # Closing any descriptor of a file drops this process's locks on it, so it is linked into place closed.
            blank = f"{self._path}.{os.urandom(6).hex()}"
            os.close(os.open(blank, os.O_CREAT | os.O_EXCL, 0o600))
            try:
                os.link(blank, self._path)
            except OSError:  # another came first, or there are no hard links here and SQLite will make it
                pass
            finally:
                os.unlink(blank)


def absolute_url(url: str, folder: str) -> str:
    """The same store from any working directory as from `folder`. A URL of another kind is given back as it is."""
    scheme, _, rest = url.strip().partition("://")
    path, mark, options = rest.partition("?")
    return SqliteStore(path, None, 0, folder).name + mark + options if scheme.lower() == "sqlite" else url
