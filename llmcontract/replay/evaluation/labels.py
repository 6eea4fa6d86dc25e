"""Reading label files: JSON Lines, JSON or CSV."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, NonNegativeInt, ValidationError

from llmcontract.errors import Error
from llmcontract.syntax.diagnostics import did_you_mean
from llmcontract.text import shorten

MAX_LABEL_BYTES = 128 * 2**20  # of one file

# What needs no `--violation`. The consent labels are read strictly.
USUAL_VIOLATIONS = frozenset(("violation", "mismatch", "implicit", "none"))
USUAL_PASSES = frozenset(("ok", "explicit"))

_BLANK = re.compile(r"\s*")
_HEADER = re.compile(r'^(?:.*[,;\t])?[ "]*+label[ "]*+(?:[,;\t\r]|$)', re.IGNORECASE | re.MULTILINE)
_HEADER_WITHIN = 10_000  # characters


class LabelError(Error):
    """A label file that cannot be used."""


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("a position is a number")
    return value


_Position = Annotated[NonNegativeInt, BeforeValidator(_not_boolean)]


class Label(BaseModel):
    """On a call if it has a `message_index`, and otherwise on a conversation."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    file: str | None = None
    index: _Position | None = None
    id: str | None = None
    message_index: _Position | None = None
    call_index: _Position | None = None
    tool: str | None = None
    label: str = ""  # empty: not labelled yet
    why: str = ""
    rater: int  # which of the label files it is from
    place: str


def plain_name(name: Any) -> str:
    """A label or a column's name, however it was typed."""
    if isinstance(name, float) and name.is_integer():
        name = int(name)
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def read_labels(paths: Sequence[str]) -> list[Label]:
    labels = [label for rater, path in enumerate(paths) for label in _labels_in(path, rater)]
    on_calls = next((label for label in labels if label.message_index is not None), None)
    on_conversations = next((label for label in labels if label.message_index is None), None)
    if on_calls and on_conversations:
        raise LabelError(
            f"{on_conversations.place}: this label has no `message_index`, but the one at {on_calls.place} has; "
            "evaluate labels on calls and on conversations separately"
        )
    return labels


def violating(labels: Iterable[Label], named: Sequence[str]) -> frozenset[str]:
    """The labels that count as violations."""
    places: dict[str, str] = {}
    for label in labels:
        places.setdefault(label.label, label.place)
    places.pop("", None)
    found = shorten(", ".join(sorted(places)), 200)
    chosen = frozenset(plain_name(name) for names in named for name in _split(names, places)) - {""}
    for name in sorted(chosen - places.keys() - USUAL_VIOLATIONS):
        raise LabelError(f"no label is `{name}`; {did_you_mean(name, list(places), f'the labels are {found}')}")
    for name, place in () if chosen else places.items():
        if name not in USUAL_VIOLATIONS | USUAL_PASSES:
            raise LabelError(
                f"{place}: is `{shorten(name, 60)}` a violation? Name those that are with --violation; "
                f"the labels are {found}"
            )
    return chosen or USUAL_VIOLATIONS.intersection(places)


def _split(names: str, known: Iterable[str]) -> list[str]:
    return [names] if plain_name(names) in known else names.split(",")


def _labels_in(path: str, rater: int) -> list[Label]:
    with open(path, "rb") as file:
        data = file.read(MAX_LABEL_BYTES + 1)
    if len(data) > MAX_LABEL_BYTES:
        raise LabelError(f"{path}: a label file is limited to {MAX_LABEL_BYTES // 2**20} MB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise LabelError(f"{path}: line {line}: this is not UTF-8 text; save the file as UTF-8") from None
    records = _json_records if text.lstrip().startswith(("{", "[")) else _csv_records
    labels = [_label(record, rater, f"{path}: {place}") for place, record in records(text, path)]
    if not any(label.label for label in labels):
        raise LabelError(f"{path}: " + ("no `label` is filled in" if labels else "the file holds no label"))
    return labels


def _json_records(text: str, path: str) -> Iterator[tuple[str, Any]]:
    decode = json.JSONDecoder().raw_decode
    start, end, line = 0, 0, 1
    while (blank := _BLANK.match(text, end)) and blank.end() < len(text):
        line, start = line + text.count("\n", start, blank.end()), blank.end()
        try:
            value, end = decode(text, start)
        except json.JSONDecodeError as error:
            raise LabelError(f"{path}: line {line}: this is not JSON ({error.msg}, line {error.lineno})") from None
        except (RecursionError, ValueError):
            raise LabelError(f"{path}: line {line}: a value is too deeply nested or too long") from None
        if isinstance(value, list):
            yield from ((f"item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"line {line}", value


def _csv_records(text: str, path: str) -> Iterator[tuple[str, Any]]:
    # Spreadsheets write `;` wherever the decimal mark is a comma, and some put a title above the columns' names.
    header = _HEADER.search(text, 0, _HEADER_WITHIN)
    if header:
        text = "\n" * text.count("\n", 0, header.start()) + text[header.start() :]
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = (row for row in reader if any(cell.strip() for cell in row))
    try:
        head = next(rows, [])
        if head and "label" not in map(plain_name, head):
            raise LabelError(f"{path}: line {reader.line_num}: expected JSON, or CSV with a `label` column")
        for row in rows:
            if any(cell.strip() for cell in row[len(head) :]):
                raise csv.Error("the row has more cells than there are columns")
            yield f"line {reader.line_num}", dict.fromkeys(head, "") | dict(zip(head, row, strict=False))
    except csv.Error as error:
        raise LabelError(f"{path}: line {reader.line_num}: {error}") from None


def _label(record: Any, rater: int, place: str) -> Label:
    if not isinstance(record, dict):
        raise LabelError(f"{place}: a label is an object with `file`, `index` and `label`")
    named = {re.sub(r"[\s-]+", "_", plain_name(name)): value for name, value in record.items()}
    if "label" not in named:
        raise LabelError(f"{place}: there is no `label`")
    fields = {name: value.strip() if isinstance(value, str) else value for name, value in named.items()}
    fields = {name: value for name, value in fields.items() if value is not None and value != ""}
    if not isinstance(fields.get("label", ""), list | dict):
        fields["label"] = plain_name(fields.get("label", ""))
    try:
        label = Label.model_validate(fields | {"rater": rater, "place": place})
    except ValidationError as error:
        first = error.errors()[0]
        raise LabelError(f"{place}: `{first['loc'][0] if first['loc'] else 'label'}`: {first['msg']}") from None
    if label.index is None and label.id is None:
        raise LabelError(f"{place}: a label needs the `index` or the `id` of its conversation")
    if label.message_index is None and label.call_index is not None:
        raise LabelError(f"{place}: a label on a call needs a `message_index`")
    return label
