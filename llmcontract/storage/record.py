"""What a store holds for one conversation: a checksum, a space, and JSON."""

import json
import os
from dataclasses import dataclass, field
from typing import Any
from zlib import crc32

from llmcontract.storage.base import StoreError

FORMAT = "llmcontract-conversation"
VERSION = 1


@dataclass(slots=True)
class Record:
    snapshot: dict[str, Any] | None = None  # None: nothing has happened yet
    run: str = field(default_factory=lambda: os.urandom(8).hex())  # tells it from an expired one with the same id
    written: float = 0.0
    applied: list[str] = field(default_factory=list)  # the latest operations, so that none is applied twice
    steps: int = 0  # lines of the audit log that have taken effect
    undo: dict[str, Any] | None = None  # see undo.py

    def encode(self) -> bytes:
        fields = {name: getattr(self, name) for name in self.__slots__}
        body = json.dumps({"format": FORMAT, "version": VERSION, **fields}, separators=(",", ":")).encode()
        return b"%08x %s" % (crc32(body), body)

    @classmethod
    def decode(cls, data: bytes) -> "Record":
        checksum, _, body = data.partition(b" ")
        try:
            if checksum != b"%08x" % crc32(body):
                raise ValueError("its checksum is wrong")
            fields = json.loads(body)
            if (fields.pop("format"), version := fields.pop("version")) != (FORMAT, VERSION):
                raise StoreError(f"the stored conversation has version {version}, and this release reads {VERSION}")
            return cls(**fields)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise StoreError(f"the stored conversation is damaged: {error}") from None
