"""What has happened but could not be stored. It waits on this machine, and is stored before anything else is judged.

Otherwise a "no, stop" that met a locked store would leave the yes before it in force. It waits in files, because the
next call may be judged by another process, and in memory where files cannot be written.
"""

import json
import os
import time
from contextlib import suppress
from hashlib import sha256

from llmcontract.storage.base import StoreError
from llmcontract.storage.folders import state_folder, write_private
from llmcontract.storage.operations import Operation, portable

VERSION = 1
MOST_WAITING = 1_000  # for one conversation; past it, that conversation is refused for good

_in_memory: dict[str, dict[str, Operation]] = {}


def ticket() -> str:
    """Names an operation. Tickets sort by time."""
    return f"{time.time_ns():020}-{os.urandom(4).hex()}"


def time_of(ticket: str) -> float:
    return int(ticket[:20]) / 1e9


class Backlog:
    def __init__(self, store: str, conversation: str, on_disk: bool) -> None:
        self._key = sha256(json.dumps([store, conversation]).encode()).hexdigest()[:32]
        self._folder = os.path.join(state_folder(), "backlog", self._key)
        self._on_disk = on_disk

    def add(self, ticket: str, operation: Operation) -> None:
        waiting = len(self._files()) + len(_in_memory.get(self._key, ()))
        if waiting > MOST_WAITING:
            return
        operation = portable(operation) if waiting < MOST_WAITING else {"kind": "lost", "at": None}
        if self._on_disk:
            with suppress(OSError):
                data = json.dumps({"version": VERSION, "operation": operation}).encode()
                return write_private(os.path.join(self._folder, f"{ticket}.json"), data)
        _in_memory.setdefault(self._key, {})[ticket] = operation

    def waiting(self) -> list[tuple[str, Operation]]:
        """The oldest first."""
        found = {ticket: dict(operation) for ticket, operation in _in_memory.get(self._key, {}).copy().items()}
        for name in self._files():
            path = os.path.join(self._folder, name)
            try:
                with open(path, "rb") as file:
                    saved = json.load(file)
                if saved["version"] != VERSION:
                    raise ValueError("it is of a later release")
                found[name.removesuffix(".json")] = dict(saved["operation"])
            except FileNotFoundError:  # whoever stored it has just cleared it
                continue
            except (OSError, ValueError, LookupError, TypeError) as error:
                raise StoreError(f"an event that waits to be stored cannot be read: {path}: {error}") from None
        return sorted(found.items())

    def clear(self, tickets: list[str]) -> None:
        kept = _in_memory.get(self._key, {})
        for ticket in tickets:
            if kept.pop(ticket, None) is None:
                with suppress(OSError):  # the record names it as applied
                    os.unlink(os.path.join(self._folder, f"{ticket}.json"))

    def _files(self) -> list[str]:
        if not self._on_disk or not os.path.isdir(self._folder):
            return []
        try:
            return [name for name in os.listdir(self._folder) if name.endswith(".json")]
        except OSError as error:
            raise StoreError(f"the events that wait in {self._folder} cannot be read: {error.strerror}") from None
