"""Common rules as forms: the user fills in tools and numbers, and gets the text of the rule with its events."""

import json
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from llmcontract.analysis.findings import can_be_written_bare, literal
from llmcontract.compiler.program import Program
from llmcontract.errors import Error

_NOT_FIELDS = frozenset(("and", "or", "not", "in", "if", "then", "else", "for", "on", "true", "false", "null", "times"))


class Blank(NamedTuple):
    name: str
    label: str
    kind: str  # tools, argument, count, number or values
    example: str
    optional: bool = False


class _Form:
    """Reads a form's values, and gives names that the contract does not use yet."""

    def __init__(self, blanks: Mapping[Blank, str], source: str, program: Program | None) -> None:
        self._values = {blank.name: value.strip() for blank, value in blanks.items()}
        self._labels = {blank.name: blank.label for blank in blanks}
        self._text = "\n".join([source, *(file.text for file in (program.sources[1:] if program else ()))])
        self._taken = set(re.findall(r"\b(?:event|protocol|require|template|let|remember|rec)\s+([\w:-]+)", self._text))
        self._events = list(program.events.values()) if program else []
        self.declarations: list[str] = []

    def fresh(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._taken:
            number += 1
            name = f"{wanted}{number}"
        self._taken.add(name)
        return name

    def declare(self, wanted: str, source: str) -> str:
        self.declarations.append(f"event {(name := self.fresh(wanted))} = {source}")
        return name

    def event(self, blank: str, source: str = "call", reuse: bool = True) -> str:
        tools = self._tools(blank)
        for event in self._events if reuse else ():
            if (event.source, set(event.tools), event.excepted, event.where) == (source, set(tools), (), None):
                return event.name
        wanted = "".join(word[0].upper() + word[1:] for word in self.stem(blank).split("_"))
        spelt = (tool if can_be_written_bare(tool) and tool != "except" else literal(tool) for tool in tools)
        return self.declare(wanted + "Done" * (source == "result"), f"{source} {' | '.join(spelt)}")

    def stem(self, blank: str) -> str:
        stem = "_".join(re.findall(r"[^\W_]+", self._tools(blank)[0])) or "any_tool"
        return f"tool_{stem}" if stem[0].isdigit() else stem

    def prose(self, blank: str) -> str:
        return " or ".join(self._items(blank))

    def argument(self, blank: str) -> str:
        name = self._values[blank]
        if not all(part.isidentifier() and part not in _NOT_FIELDS for part in name.split(".")):
            return f"@args[{literal(name)}]"
        hidden = re.search(rf"\blet\s+{name.partition('.')[0]}\b", self._text)  # a `let` hides a field of its name
        return f"@args.{name}" if hidden else name

    def per(self, blank: str) -> str:
        return f" per {self.argument(blank)}" if self._values[blank] else ""

    def each(self, blank: str, words: str) -> str:
        return f" {words} {self._values[blank]}" if self._values[blank] else ""

    def number(self, blank: str, whole: bool = False) -> str:
        if not re.fullmatch(r"[0-9]{1,4}" if whole else r"[0-9]{1,18}(\.[0-9]{1,18})?", self._values[blank]):
            wanted = "a whole number under 10000" if whole else "a number such as 500 or 99.95"
            raise Error(f"“{self._labels[blank]}” takes {wanted}")
        return self._values[blank]

    def values(self, blank: str) -> str:
        items = self._items(blank)
        numbers = all(re.fullmatch(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?", item) for item in items)
        return literal([json.loads(item) if numbers else item.strip("\"'") for item in items])

    def head(self, name: str, sentence: str) -> str:
        return f"{self.fresh(name)} {literal(sentence)}"

    def _tools(self, blank: str) -> list[str]:
        return list(dict.fromkeys(self._items(blank)))

    def _items(self, blank: str) -> list[str]:
        items = [item.strip() for item in re.split(r"[,|]", self._values[blank]) if item.strip()]
        if not items:
            raise Error(f"fill in “{self._labels[blank]}”")
        return items


class Recipe(NamedTuple):
    title: str
    summary: str
    blanks: tuple[Blank, ...]
    write: Callable[[_Form], str]


def write(recipe: Recipe, values: Mapping[str, str], source: str, program: Program | None) -> str:
    """Text to add to `source`. `program` is what that compiles to, if it does."""
    blanks = {blank: values.get(blank.name, "") for blank in recipe.blanks}
    for blank, value in blanks.items():
        if not value.strip() and not blank.optional:
            raise Error(f"fill in “{blank.label}”")
    form = _Form(blanks, source, program)
    rule = recipe.write(form)
    return "\n".join(filter(None, [*form.declarations, rule])) + "\n"


def _confirm(form: _Form) -> str:
    act = form.event("tools")
    yes, other = (
        form.declare("Yes", "user confirms"),
        form.declare("OtherReply", "user"),
    )  # in this order, so never reused
    waiting, agreed = form.fresh("Waiting"), form.fresh("Agreed")
    head = form.head(
        f"confirm_{form.stem('tools')}", f"Say what you will do and get a clear yes before {form.prose('tools')}."
    )
    return (
        f"protocol {head} =\n  rec {waiting}. {{\n    {other}. {waiting},\n"
        f"    {yes}. rec {agreed}. {{ {act}. {agreed}, {yes}. {agreed}, {other}. {waiting} }}\n  }}"
    )


def _first(form: _Form) -> str:
    sentence = f"Call {form.prose('first')} before {form.prose('tools')}{form.each('per', 'with the same')}."
    head = form.head(f"{form.stem('first')}_first", sentence)
    return f"protocol {head}{form.per('per')} =\n  precedes({form.event('first', 'result')}, {form.event('tools')})"


def _at_most(form: _Form) -> str:
    count = form.number("count", whole=True)
    often = "once" if count == "1" else f"{count} times"
    head = form.head(
        f"limit_{form.stem('tools')}", f"Call {form.prose('tools')} at most {often}{form.each('per', 'for each')}."
    )
    return f"protocol {head}{form.per('per')} =\n  at_most({count}, {form.event('tools')})"


def _cap(form: _Form) -> str:
    head = form.head(f"cap_{form.stem('tools')}", f"{form.prose('argument')} may be at most {form.number('limit')}.")
    return f"require {head} on {form.event('tools')} =\n  {form.argument('argument')} <= {form.number('limit')}"


def _budget(form: _Form) -> str:
    event, amount, total = form.event("tools"), form.argument("argument"), form.fresh(f"{form.stem('tools')}_total")
    head = form.head(
        f"budget_{form.stem('tools')}", f"{form.prose('argument')} may add up to at most {form.number('limit')}."
    )
    return (
        f"remember {total} = (${total} ?? 0) + {amount} on {event}\n"
        f"require {head} on {event} =\n  {amount} >= 0 and (${total} ?? 0) + {amount} <= {form.number('limit')}"
    )


def _one_of(form: _Form) -> str:
    head = form.head(f"values_for_{form.stem('tools')}", f"{form.prose('argument')} must be {form.prose('values')}.")
    return f"require {head} on {form.event('tools')} =\n  {form.argument('argument')} in {form.values('values')}"


def _approval(form: _Form) -> str:
    head = form.head(f"approve_{form.stem('tools')}", f"A person must approve {form.prose('tools')}.")
    return f"protocol {head} =\n  never({form.event('tools')}) else ask"


def _never(form: _Form) -> str:
    head = form.head(f"no_{form.stem('tools')}", f"Never call {form.prose('tools')}.")
    return f"protocol {head} =\n  never({form.event('tools')})"


def _follow_up(form: _Form) -> str:
    head = form.head(
        f"follow_{form.stem('tools')}", f"After {form.prose('tools')}, call {form.prose('then')} before you finish."
    )
    if form.prose("tools") == form.prose("then"):
        raise Error("“Tools” and “Followed by” must name different tools")
    then = form.event("then")  # declared first, or a pattern such as `*` would hide it
    return f"protocol {head} =\n  responds({form.event('tools', reuse='*' not in form.prose('tools'))}, {then})"


def _no_loops(form: _Form) -> str:
    count = form.number("count", whole=True)
    head = form.head("no_loops", "Do not repeat a call with the same arguments. Try something else.")
    return f"protocol {head} per [@tool, @args] =\n  at_most({count}, {form.event('tools')})"


def _call_event(form: _Form) -> str:
    form.event("tools", reuse=False)
    return ""


def _result_event(form: _Form) -> str:
    form.event("tools", "result", reuse=False)
    return ""


_TOOLS = Blank("tools", "Tools", "tools", "refund, cancel_*")
_PER = Blank("per", "Separately for each", "argument", "order_id", optional=True)
_ARGUMENT = Blank("argument", "Argument", "argument", "amount")
_LIMIT = Blank("limit", "At most", "number", "500")
_COUNT = Blank("count", "How many times", "count", "2")

RECIPES = {
    "confirm": Recipe("Get a yes first", "The user's latest turn must be a clear yes.", (_TOOLS,), _confirm),
    "first": Recipe(
        "One tool before another",
        "A tool is refused until another has succeeded.",
        (_TOOLS, Blank("first", "Only after", "tools", "get_order"), _PER),
        _first,
    ),
    "at_most": Recipe("Limit the calls", "Refuse a tool once it has run so often.", (_TOOLS, _COUNT, _PER), _at_most),
    "cap": Recipe("Cap a number", "One argument stays at or under a limit.", (_TOOLS, _ARGUMENT, _LIMIT), _cap),
    "budget": Recipe(
        "Keep to a budget", "An argument's total over all calls has a limit.", (_TOOLS, _ARGUMENT, _LIMIT), _budget
    ),
    "one_of": Recipe(
        "Allow some values",
        "An argument must be one of a list.",
        (_TOOLS, _ARGUMENT._replace(example="currency"), Blank("values", "Values", "values", "USD, EUR")),
        _one_of,
    ),
    "approval": Recipe("Ask a person", "Each call is held until someone approves it.", (_TOOLS,), _approval),
    "never": Recipe("Forbid a tool", "Every call is refused.", (_TOOLS,), _never),
    "follow_up": Recipe(
        "Require a follow-up",
        "One tool must be followed by another before the end.",
        (_TOOLS, Blank("then", "Followed by", "tools", "send_receipt")),
        _follow_up,
    ),
    "no_loops": Recipe(
        "Stop loops", "Refuse the same call with the same arguments.", (_TOOLS._replace(example="*"), _COUNT), _no_loops
    ),
    "call": Recipe("Name a call", "An event to use in rules of your own.", (_TOOLS,), _call_event),
    "result": Recipe("Name a result", "An event for a call that has succeeded.", (_TOOLS,), _result_event),
}
