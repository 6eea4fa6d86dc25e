"""Terms to closures. A closure gives a value or raises a Fault whose message names what could not be evaluated."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llmcontract import limits
from llmcontract.compiler import regexes
from llmcontract.compiler.access import ACCESSORS, Closure, blame, entry, readable
from llmcontract.compiler.functions import FUNCTIONS
from llmcontract.compiler.keys import freeze, thaw
from llmcontract.compiler.program import Term
from llmcontract.compiler.scope import ASTRAY, Scope, TextReader
from llmcontract.compiler.values import OPERATORS, Fault, Mentions, add, expect, in_list, kind
from llmcontract.errors import Error

Condition = Callable[[Scope], bool]
Loops = Callable[[Scope], Iterator[None]]

_BOOLEAN_OPS = {"and", "or", "not", "in", "==", "!=", "<", "<=", ">", ">="}
_BOOLEAN_FUNCTIONS = {"has", "all", "any", "matches", "mentions", "startswith", "endswith"}
_NATIVE_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_SEARCHED_PER_STEP = 8  # or a search inside a loop could take quadratic time
_ITEMS_PER_STEP = 100  # joining strings and lists costs fuel too, or a loop could fill the machine's memory


def compile_term(term: Term, optional: bool = False) -> Closure:
    """With `optional`, a path that leads nowhere gives None. Only `has` and `??` ask for that."""
    evaluate, number = _compile(term, optional), term.shared
    if not number:
        return evaluate

    def once(scope: Scope) -> Any:
        value = scope.known.get(number)
        if value is None:
            value = scope.known[number] = evaluate(scope)
        return value

    return once


def _compile(term: Term, optional: bool) -> Closure:
    if term.op in ACCESSORS:
        return ACCESSORS[term.op](term, optional, compile_term)
    if term.op in ("??", "if"):
        return (_default if term.op == "??" else _conditional)(term, optional)
    if term.op == "call":
        return _SPECIAL_FUNCTIONS.get(term.value, _function)(term)
    return _BUILDERS.get(term.op, _operator)(term)


def compile_condition(term: Term) -> Condition:
    evaluate = compile_term(term)
    if term.op in _BOOLEAN_OPS or (term.op == "call" and term.value in _BOOLEAN_FUNCTIONS):
        return evaluate

    def holds(scope: Scope) -> bool:
        value = evaluate(scope)
        if value is True or value is False:
            return value
        raise blame(term, Fault("expected true or false"), [term], [value])

    return holds


def compile_loops(loops: Sequence[Term]) -> Loops:
    """Gives a generator that pauses once for each binding of the loop variables."""
    slot, items, keep = _loop(loops[0])
    inner = compile_loops(loops[1:]) if len(loops) > 1 else None

    def bind(scope: Scope) -> Iterator[None]:
        variables = scope.variables
        for variables[slot] in items(scope):
            if keep is None or keep(scope):
                if inner is None:
                    yield None
                else:
                    yield from inner(scope)

    return bind


def _loop(loop: Term) -> tuple[int, Callable[[Scope], list[Any]], Condition | None]:
    collection, *filters = loop.operands
    return loop.value, _items(collection), compile_condition(filters[0]) if filters else None


def _items(term: Term) -> Callable[[Scope], list[Any]]:
    collection = compile_term(term)

    def items(scope: Scope) -> list[Any]:
        found = collection(scope)
        if not isinstance(found, list):
            if type(found) is dict:
                found = [thaw(key) for key in found]
            else:
                raise blame(term, Fault("expected a list or a map to loop over"), [term], [found])
        scope.fuel -= len(found)
        if scope.fuel < 0:
            raise _out_of_fuel(term)
        return found

    return items


def _out_of_fuel(term: Term) -> Fault:
    return Fault(f"`{term.text}` takes this event past the limit of {limits.LOOP_STEPS:,} loop steps")


def _const(term: Term) -> Closure:
    value = term.value
    return lambda _: value


def _list(term: Term) -> Closure:
    items = [compile_term(item) for item in term.operands]
    if len(items) == 1:
        (only,) = items
        return lambda scope: [only(scope)]
    if len(items) == 2:
        first, second = items
        return lambda scope: [first(scope), second(scope)]
    return lambda scope: [item(scope) for item in items]


def _map(term: Term) -> Closure:
    return _applying(term, lambda *parts: dict(zip(map(freeze, parts[::2]), parts[1::2], strict=True)))


def _each(term: Term) -> Closure:
    element = compile_term(term.operands[0])
    if len(term.operands) > 2:
        loops = compile_loops(term.operands[1:])
        return lambda scope: [element(scope) for _ in loops(scope)]
    slot, items, keep = _loop(term.operands[1])

    def collect(scope: Scope) -> list[Any]:
        variables, collected = scope.variables, []
        for variables[slot] in items(scope):
            if keep is None or keep(scope):
                collected.append(element(scope))
        return collected

    return collect


def _connective(term: Term) -> Closure:
    parts = [compile_condition(part) for part in term.operands]
    decisive = term.op == "or"
    if len(parts) == 2:
        first, second = parts
        if decisive:
            return lambda scope: first(scope) or second(scope)
        return lambda scope: first(scope) and second(scope)

    def connect(scope: Scope) -> bool:
        for part in parts:
            if part(scope) is decisive:
                return decisive
        return not decisive

    return connect


def _not(term: Term) -> Closure:
    holds = compile_condition(term.operands[0])
    return lambda scope: not holds(scope)


def _conditional(term: Term, optional: bool) -> Closure:
    holds = compile_condition(term.operands[0])
    then, otherwise = (compile_term(branch, optional) for branch in term.operands[1:])
    return lambda scope: then(scope) if holds(scope) else otherwise(scope)


def _default(term: Term, optional: bool) -> Closure:
    candidates = [compile_term(candidate, optional=True) for candidate in term.operands[:-1]]
    fallback = compile_term(term.operands[-1], optional)

    def default(scope: Scope) -> Any:
        for candidate in candidates:
            value = candidate(scope)
            if value is not None:
                return value
        return fallback(scope)

    return default


def _applying(term: Term, run: Callable[..., Any]) -> Closure:
    """Evaluates the operands, and gives their values to `run`."""
    operands = [compile_term(operand) for operand in term.operands]
    if len(operands) == 1:
        (only,) = operands

        def apply_one(scope: Scope) -> Any:
            value = only(scope)
            try:
                return run(value)
            except Fault as fault:
                raise blame(term, fault, term.operands, [value]) from None

        return apply_one
    if len(operands) == 2:
        left, right = operands

        def apply_two(scope: Scope) -> Any:
            first, second = left(scope), right(scope)
            try:
                return run(first, second)
            except Fault as fault:
                raise blame(term, fault, term.operands, [first, second]) from None

        return apply_two

    def apply(scope: Scope) -> Any:
        values = [operand(scope) for operand in operands]
        try:
            return run(*values)
        except Fault as fault:
            raise blame(term, fault, term.operands, values) from None

    return apply


def _operator(term: Term) -> Closure:
    run = OPERATORS[term.op]
    if term.op == "+":
        return _add(term)
    if term.op not in _NATIVE_COMPARISONS:
        return _applying(term, run)
    left, right, native = *map(compile_term, term.operands), _NATIVE_COMPARISONS[term.op]

    def compare(scope: Scope) -> Any:
        first, second = left(scope), right(scope)
        shared = type(first)
        if shared is type(second) and (shared is str or shared is int):
            return native(first, second)
        try:
            return run(first, second)
        except Fault as fault:
            raise blame(term, fault, term.operands, [first, second]) from None

    return compare


def _add(term: Term) -> Closure:
    left, right = map(compile_term, term.operands)

    def plus(scope: Scope) -> Any:
        first, second = left(scope), right(scope)
        shared = type(first)
        if shared is type(second) and (shared is str or shared is list):
            total = first + second
        else:
            try:
                total = add(first, second)
            except Fault as fault:
                raise blame(term, fault, term.operands, [first, second]) from None
            if not isinstance(total, list):
                return total
        scope.fuel -= len(total) // _ITEMS_PER_STEP
        if scope.fuel < 0:
            raise _out_of_fuel(term)
        return total

    return plus


def _in(term: Term) -> Closure:
    sought, collection = compile_term(term.operands[0]), readable(term.operands[1], False, compile_term)

    def contains(scope: Scope) -> bool:
        item, items = sought(scope), collection(scope)
        try:
            if type(items) is list:
                scope.fuel -= len(items) // _SEARCHED_PER_STEP
                if scope.fuel < 0:
                    raise _out_of_fuel(term)
                return in_list(item, items)
            if type(items) is dict:
                key = freeze(item)
                return entry(items, key) is not None or key in items
            if type(items) is Mentions:
                return _is_mentioned(scope.reader, items, item)
            return expect(item, "string") in expect(items, "string", "list", "map")
        except Fault as fault:
            raise blame(term, fault, term.operands, [item, items]) from None

    return contains


def _function(term: Term) -> Closure:
    run = FUNCTIONS[term.value].run
    assert run is not None
    return _applying(term, run)


def _matches(term: Term) -> Closure:
    subject, pattern = term.operands
    if pattern.op != "const":
        return _function(term)
    checked, found = compile_term(subject), regexes.well_formed_matcher(pattern.value)
    reads_text = (subject.op, subject.value) == ("meta", "text")

    def matches(scope: Scope) -> bool:
        text = scope.text if reads_text else checked(scope)
        if type(text) is str:
            return found(text) if text.isascii() else regexes.matches_beyond_ascii(pattern.value, text)
        raise blame(term, Fault("expected a string"), [subject], [checked(scope)])

    return matches


def _len(term: Term) -> Closure:
    if term.operands[0].op != "table":
        return _function(term)
    table = readable(term.operands[0], False, compile_term)

    def size(scope: Scope) -> int:
        entries = table(scope)
        if ASTRAY in entries:
            raise entries[ASTRAY].again()
        return len(entries)

    return size


def _has(term: Term) -> Closure:
    find = readable(term.operands[0], True, compile_term)

    def has(scope: Scope) -> bool:
        value = find(scope)
        if type(value) is float or isinstance(value, Fault):
            try:
                kind(value)
            except Fault as fault:
                raise blame(term, fault, term.operands, [value]) from None
        return value is not None

    return has


def _quantifier(term: Term) -> Closure:
    decisive = term.value == "any"
    pick = any if decisive else all
    (argument,) = term.operands
    if argument.op != "each":
        return _applying(term, lambda items: pick(expect(item, "boolean") for item in expect(items, "list")))
    holds = compile_condition(argument.operands[0])
    if len(argument.operands) > 2:
        loops = compile_loops(argument.operands[1:])
        return lambda scope: pick(holds(scope) for _ in loops(scope))
    slot, items, keep = _loop(argument.operands[1])

    def quantify(scope: Scope) -> bool:
        variables = scope.variables
        for variables[slot] in items(scope):
            if (keep is None or keep(scope)) and holds(scope) is decisive:
                return decisive
        return not decisive

    return quantify


def _is_mentioned(reader: TextReader, where: Any, value: Any) -> bool:
    if type(value) is not str:
        expect(value, "string", "number")
    if type(where) is str:
        try:
            return reader.mentions(where, value)
        except Error as too_long:
            raise Fault(str(too_long)) from None
    if type(expect(where, "string", "list")) is not Mentions:
        where = [expect(item, "string", "number") for item in where]
    return reader.among(where, value)


def _mentions(term: Term) -> Closure:
    text, sought = (compile_term(operand) for operand in term.operands)

    def mentions(scope: Scope) -> bool:
        where, value = text(scope), sought(scope)
        try:
            return _is_mentioned(scope.reader, where, value)
        except Fault as fault:
            raise blame(term, fault, term.operands, [where, value]) from None

    return mentions


def _mentioned(term: Term) -> Closure:
    text = _applying(term, lambda value: expect(value, "string"))

    def mentioned(scope: Scope) -> Mentions:
        try:
            return Mentions(scope.reader.mentioned(text(scope)))
        except Error as too_long:
            raise blame(term, Fault(str(too_long)), [], []) from None

    return mentioned


_BUILDERS: dict[str, Callable[[Term], Closure]] = {
    "const": _const, "list": _list, "map": _map, "each": _each,
    "and": _connective, "or": _connective, "not": _not, "in": _in,
}  # fmt: skip
_SPECIAL_FUNCTIONS: dict[str, Callable[[Term], Closure]] = {
    "has": _has, "all": _quantifier, "any": _quantifier, "len": _len,
    "matches": _matches, "mentions": _mentions, "mentioned": _mentioned,
}  # fmt: skip
