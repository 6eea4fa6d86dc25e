"""Finding the conversation, and the call, that each label is about."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from llmcontract.compiler.patterns import split_tool
from llmcontract.replay.evaluation.labels import Label, LabelError
from llmcontract.traces import Conversation

WHOLE = -1  # stands as the position of a label on a conversation


class Unmatched(NamedTuple):
    label: Label
    problem: str
    elsewhere: bool = False  # it is about a log that was not given, which is no fault


class Matcher:
    def __init__(self, labels: Sequence[Label], logs: Sequence[str]) -> None:
        self._unmatched: list[Unmatched] = []
        self._waiting: dict[tuple[str, int | str | None], list[Label]] = {}
        self._ids_taken: dict[tuple[str, str], Label] = {}
        self._order = {id(label): number for number, label in enumerate(labels)}
        logs_named = cache(lambda name: _logs_named(name, logs))
        for label in labels:
            named = logs_named(label.file)
            if len(named) > 1:
                raise LabelError(
                    f"{label.place}: this label could be about {named[0]} or {named[1]}; "
                    "give enough of the path in its `file` to tell them apart"
                )
            if named:
                self._waiting.setdefault((named[0], label.id if label.index is None else label.index), []).append(label)
            else:
                self._unmatched.append(Unmatched(label, f"{label.file} is not among the logs", elsewhere=True))

    def labels_of(self, conversation: Conversation) -> dict[int, list[Label]]:
        """By position among the observations, with at most one label from each file."""
        file, id = conversation.file, conversation.id
        if earlier := self._ids_taken.get((file, id)):
            raise LabelError(f"{earlier.place}: several conversations of {file} have the id {id}; give the `index`")
        by_id = self._waiting.pop((file, id), [])
        if by_id:
            self._ids_taken[file, id] = by_id[0]
        found: dict[int, dict[int, Label]] = {}
        for label in (*self._waiting.pop((file, conversation.index), ()), *by_id):
            position = WHOLE if label.message_index is None else _position(label, conversation)
            if isinstance(position, str):
                self._unmatched.append(Unmatched(label, position))
                continue
            twin = found.setdefault(position, {}).setdefault(label.rater, label)
            if twin.label != label.label:
                raise LabelError(f"{label.place}: this says `{label.label}`, but {twin.place} says `{twin.label}`")
        return {position: list(found[position].values()) for position in sorted(found)}

    def unmatched(self) -> list[Unmatched]:
        """In the order of the label files. Complete once every conversation has been seen."""
        return sorted([*self._unmatched, *self._never_seen()], key=lambda each: self._order[id(each.label)])

    def _never_seen(self) -> Iterator[Unmatched]:
        for (file, name), labels in self._waiting.items():
            yield from (Unmatched(label, f"{file} has no conversation {name}") for label in labels)


def _position(label: Label, conversation: Conversation) -> int | str:
    """Where the call is, or why there is none."""
    message = f"message {label.message_index} of conversation {conversation.index} in {conversation.file}"
    calls = {
        position: seen.tool
        for position, seen in enumerate(conversation.observations)
        if seen.source == "call" and seen.message_index == label.message_index
        if label.call_index in (None, seen.call_index)
    }
    if not calls:
        return f"{message} has no call" + (f" {label.call_index}" if label.call_index else "")
    named = [position for position, tool in calls.items() if label.tool in (None, tool, split_tool(tool)[1])]
    if not named:
        return f"{message} calls {', '.join(dict.fromkeys(calls.values()))}, not {label.tool}"
    return named[0] if len(named) == 1 else f"{message} has several calls; give the `call_index`"


def _logs_named(name: str | None, logs: Sequence[str]) -> list[str]:
    """A label names its log by the end of its path, so that labels survive the moving of a folder."""
    if name is None:
        return list(logs)
    if name in logs and os.sep in name:
        return [name]
    wanted = _parts(name)

    def ends_with(longer: list[str], shorter: list[str]) -> bool:
        return longer[-len(shorter) :] == shorter

    within = [log for log in logs if ends_with(_parts(os.path.abspath(log)), wanted)]
    if len(within) > 1 and name in within:
        return [name]
    return within or [log for log in logs if ends_with(wanted, _parts(log))]


def _parts(path: str) -> list[str]:
    plain = unicodedata.normalize("NFC", path).casefold().replace("\\", "/").removesuffix(".gz")
    return [part for part in plain.split("/") if part not in ("", ".", "..")]
