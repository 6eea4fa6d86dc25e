"""What a conversation remembers, how much of it there is, and the writes that change it."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import msgspec

from llmcontract import limits
from llmcontract.compiler.access import blame
from llmcontract.compiler.conditions import Condition, compile_loops, compile_term
from llmcontract.compiler.keys import check_depth, freeze
from llmcontract.compiler.program import Update
from llmcontract.compiler.scope import ASTRAY, Scope
from llmcontract.compiler.values import Fault, as_fault


class Mark(Enum):
    __hash__ = object.__hash__  # Enum's own is a Python call, and WHOLE is a dictionary key on every write

    WHOLE = "as a key: the whole cell"
    GONE = "as a value: forget it"


WHOLE, GONE = Mark.WHOLE, Mark.GONE
Write = tuple[str, Any, Any, int]  # cell, key, value, and the bytes that they take

_encode = msgspec.json.Encoder(enc_hook=str).encode
_FAILED = "could not be remembered: "


def weigh(value: Any) -> int:
    """About the bytes that a value takes as JSON. Raises a Fault if it is too deep to keep."""
    if type(value) is str or type(value) is bytes:
        return len(value)
    if type(value) is not dict and not isinstance(value, list):
        return 8
    try:
        try:
            data = _encode(value)
        except (TypeError, ValueError):  # a lone surrogate
            data = ascii(value).encode()
    except (RecursionError, ValueError):
        raise Fault("the value is too deep or too large to keep") from None
    if len(data) > 2 * limits.VALUE_DEPTH:
        check_depth(value, data)
    return len(data)


class Memory:
    __slots__ = ("_sizes", "cells", "keys", "size")

    def __init__(self) -> None:
        self.cells: dict[str, Any] = {}
        self._sizes: dict[str, dict[Any, int]] = {}
        self.keys = self.size = 0

    def apply(self, writes: Sequence[Write]) -> None:
        for cell, key, value, size in writes:
            sizes = self._sizes.get(cell)
            if sizes is None:
                sizes = self._sizes[cell] = {}
            elif key is WHOLE and value is not GONE and sizes:  # the usual write, to memory without keys
                self.size += size - sizes[key]
                sizes[key], self.cells[cell] = size, value
                continue
            elif key is WHOLE or key is ASTRAY:
                self.keys -= len(sizes)
                self.size -= sum(sizes.values())
                sizes.clear()
                self.cells.pop(cell, None)
            elif key in sizes:
                self.keys -= 1
                self.size -= sizes.pop(key)
                if value is GONE:
                    del self.cells[cell][key]
            if value is not GONE:
                sizes[key] = size
                self.keys += 1
                self.size += size
                if key is WHOLE:
                    self.cells[cell] = value
                elif cell in self.cells:
                    self.cells[cell][key] = value
                else:
                    self.cells[cell] = {key: value}

    def growth(self, writes: Sequence[Write]) -> tuple[int, int]:
        """At most how many keys and bytes `writes` would add."""
        final = {(cell, key): size for cell, key, value, size in writes if value is not GONE}
        before = [self._sizes.get(cell, {}).get(key) for cell, key in final]
        return before.count(None), sum(final.values()) - sum(filter(None, before))


class Writer:
    """One `remember` or `forget`. It only says what to write, since conditions must see memory as it was before."""

    __slots__ = ("_cell", "_key", "_loops", "_value", "_whole", "update")

    def __init__(self, update: Update, has_keys: bool) -> None:
        self.update, self._cell = update, update.cell
        self._key = compile_term(update.key) if update.key else None
        self._value = compile_term(update.value) if update.value else None
        self._loops = compile_loops(update.loops) if update.loops else None
        self._whole = ASTRAY if has_keys else WHOLE  # where a fault goes when no key is known

    def collect(self, wheres: Sequence[Condition] | None, scope: Scope, writes: list[Write]) -> None:
        """Adds its writes if any of `wheres` holds, or if there are none to ask. If it may hold, they are faults."""
        doubt = None
        if wheres is not None:
            for where in wheres:
                try:
                    if where(scope):
                        doubt = None
                        break
                except (Fault, RecursionError) as error:
                    doubt = as_fault(error)
            else:
                if doubt is None:
                    return
        try:
            if self._loops is None:
                writes.append(self._write(scope, doubt))
            else:
                writes += [self._write(scope, doubt) for _ in self._loops(scope)]
        except (Fault, RecursionError) as error:
            writes.append(self._failed(self._whole, as_fault(error)))

    def _write(self, scope: Scope, doubt: Fault | None) -> Write:
        key: Any = WHOLE
        key_size = 0
        if self._key is not None:
            key = self._key(scope)
            if type(key) is str:
                key_size = len(key)
            else:
                key = self._frozen(key)
                key_size = weigh(key)
        if doubt is not None:
            return self._failed(self._whole if key is WHOLE else key, doubt)
        if self._value is None:
            return self._cell, key, GONE, 0
        try:
            value = self._value(scope)
            return self._cell, key, value, key_size + (len(value) if type(value) is str else weigh(value))
        except Fault as fault:
            return self._failed(key, fault)

    def _frozen(self, key: Any) -> Any:
        assert self.update.key is not None
        try:
            return freeze(key)
        except Fault as fault:
            raise blame(self.update.key, fault, [self.update.key], [key]) from None

    def _failed(self, key: Any, fault: Fault) -> Write:
        # One fault often causes the next, so only the first cause is kept.
        message = f"`${self._cell}` {_FAILED}{fault.message.rpartition(_FAILED)[2]}"
        return self._cell, key, Fault(message, self._cell), weigh(key) + len(message)
