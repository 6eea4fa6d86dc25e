"""Text to syntax tree."""

import re
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

from lark import Lark, UnexpectedInput
from lark.lexer import PatternRE, TerminalDef

from llmcontract import limits, resources
from llmcontract.syntax import slips, tree
from llmcontract.syntax.building import build
from llmcontract.syntax.diagnostics import ContractError, Diagnostic, LimitError, Report
from llmcontract.syntax.source import SourceFile, Span

_STATEMENT_START = re.compile(rf"^(?:{'|'.join(slips.STATEMENTS)})[ \t]", re.MULTILINE)
# Close enough to the lexer to measure a file before the parser, which is much slower, sees it.
_ROUGH_TOKEN = re.compile(r"""#.*|r"[^"\n]*"|'[^'\n]*'|"(?:[^"\\\n]|\\.)*+"?|\w+|\S""")
_IN_CONDITIONS = {"and", "or", "not", "in", "if", "then", "else", "true", "false", "null"}


@lru_cache(maxsize=32)
def parse_contract(file: SourceFile) -> tuple[tree.Statement, ...]:
    _check_size(file)
    try:
        statements: tuple[tree.Statement, ...] = _parse(file, "contract", 0, len(file.text))
    except ContractError:
        slips.reject_protocol_buffers(file)
        _report_each_statement(file)
        raise
    return statements


def parse_session_type(file: SourceFile) -> tree.Sequence:
    _check_size(file)
    sequence: tree.Sequence = _parse(file, "session_type", 0, len(file.text))
    return sequence


def _parse(file: SourceFile, start: str, begin: int, end: int) -> Any:
    try:
        parsed = lark_parser(start).parse(file.text[begin:end])
    except UnexpectedInput as error:
        raise ContractError(slips.explain(error, Span(file, begin, end), start == "contract")) from None
    return build(parsed, file, begin)


def _report_each_statement(file: SourceFile) -> None:
    """Parse the statements apart, so that one mistake neither hides nor is blamed on the next."""
    report = Report()
    starts = [match.start() for match in _STATEMENT_START.finditer(file.text)]
    for begin, end in pairwise([0, *starts, len(file.text)]):
        with report.recovering():
            _parse(file, "contract", begin, end)
    report.raise_if_any()


def _check_size(file: SourceFile) -> None:
    def too_large(message: str, at: int, hint: str) -> LimitError:
        return LimitError(Diagnostic(message, Span(file, at, at + 1), hint))

    split = "split it, and `import` the parts"
    if len(file.text) > limits.SOURCE_CHARACTERS:
        raise too_large(f"this file is over the limit of {limits.SOURCE_CHARACTERS:,} characters", 0, split)
    depth = 0
    for count, token in enumerate(_ROUGH_TOKEN.finditer(file.text)):
        if token[0] in "([{":
            depth += 1
        elif token[0] in ")]}":
            depth = max(0, depth - 1)
        if depth > limits.NESTING:
            hint = "a branch that just stops goes on after its choice, so most nesting can be a sequence"
            raise too_large(f"brackets are nested past the limit of {limits.NESTING}", token.start(), hint)
        if count >= limits.SOURCE_TOKENS:
            raise too_large(f"this file is over the limit of {limits.SOURCE_TOKENS:,} tokens", token.start(), split)


@cache
def lark_parser(start: str) -> Lark:
    """The parser for `contract` or `session_type`."""

    def adjust(terminal: TerminalDef) -> None:
        word = terminal.pattern.value
        if word.isalpha():  # a keyword is a whole word: `order` is not `or` and `der`
            boundary = r"\b" if word in _IN_CONDITIONS else r"(?![\w:-])"
            terminal.pattern, terminal.priority = PatternRE(word + boundary), 1
        elif terminal.name == "NAME" and start == "session_type":  # llmsessioncontract allows `content-type`
            terminal.pattern = PatternRE(word + r"(?:[:-]+[^\W\d]\w*)*")

    grammar = resources.GRAMMAR.read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", start=start, propagate_positions=True, edit_terminals=adjust)
