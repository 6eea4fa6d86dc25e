"""Findings that need only a look at the program."""

from collections.abc import Iterator

from llmcontract.analysis.findings import Finding
from llmcontract.compiler.program import Program, Term
from llmcontract.syntax.source import Span

_READS_EVERY_ENTRY = ("keys", "values", "sum", "all", "any", "set", "zip", "min", "max")


def unused_events(program: Program) -> Iterator[Finding]:
    """An imported file may offer more events than its importer needs."""
    used = used_events(program)
    for event in program.events.values():
        if event.name not in used and event.span.file == program.sources[0]:
            message = f"no rule or memory uses the event `{event.name}`"
            yield Finding("unused-event", "finding", message, event.span, "name it in a rule, or remove it")


def used_events(program: Program) -> set[str]:
    return {name for rule in program.rules for name in rule.events}.union(*(each.events for each in program.updates))


def memory_loops(program: Program) -> Iterator[Finding]:
    places: dict[Span, str] = {}
    for term in all_terms(program):
        for part in term.walk():
            wholes = [whole for each in _looped_over(part) for whole in _whole_memory(each, program)]
            places.update((whole.span, whole.value) for whole in wholes if part.op != "in" or whole.op != "table")
    for span, cell in places.items():
        message = f"this loops over `${cell}`, so its cost grows with the conversation"
        hint = "to keep the cost flat, remember a total or look an entry up by its key"
        yield Finding("memory-loop", "note", message, span, hint)


def _looped_over(term: Term) -> tuple[Term, ...]:
    if term.op == "call" and term.value in _READS_EVERY_ENTRY:
        return term.operands if len(term.operands) == 1 or term.value == "zip" else ()
    return term.operands[:1] if term.op == "for" else term.operands[1:] if term.op == "in" else ()


def _whole_memory(collection: Term, program: Program) -> Iterator[Term]:
    """Memory with keys, or a list that is added to; one remembered value is no larger than its event."""
    if collection.op == "table" or (collection.op == "memory" and _accumulates(collection.value, program)):
        yield collection
    elif collection.op in ("??", "+", "if") or (collection.op == "call" and collection.value == "set"):
        for operand in collection.operands[collection.op == "if" :]:
            yield from _whole_memory(operand, program)


def _accumulates(cell: str, program: Program) -> bool:
    values = [update.value for update in program.updates if update.cell == cell and update.value]
    unbounded = [value for value in values if (value.op, value.value) != ("call", "last")]
    return any((part.op, part.value) == ("memory", cell) for value in unbounded for part in value.walk())


def all_terms(program: Program) -> Iterator[Term]:
    used = used_events(program)
    yield from (event.where for event in program.events.values() if event.where and event.name in used)
    yield from (term for rule in program.rules for term in rule.terms())
    yield from (term for update in program.updates for term in update.terms())
