"""Regular expressions that run in linear time, whatever the pattern and the text.

`matches` uses the engine inside pydantic-core, which is ten times as quick to call as RE2 but gives no captures.
`extract` needs captures, and uses RE2. Both are loaded only when a contract has a pattern.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import islice

from llmcontract import limits
from llmcontract.compiler.values import Fault

# RE2's classes are ASCII only; these spellings make them agree with `matches`.
_UNICODE_CLASSES = {"w": r"\pL\pM\p{Nd}_", "d": r"\p{Nd}", "s": r"\s\pZ\x0b\x85"}
_CLASS_OR_ESCAPE = re.compile(r"\\(.)|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)


def well_formed(text: str) -> str:
    """Neither engine reads a lone surrogate, and failing to match because of one would fail open."""
    return text.encode("utf-8", "replace").decode()


@lru_cache(maxsize=512)
def well_formed_matcher(pattern: str) -> Callable[[str], bool]:
    """It finds nothing in text that is not well formed."""
    from pydantic_core import SchemaError, SchemaValidator

    try:
        schema = {"type": "str", "pattern": well_formed(pattern), "regex_engine": "rust-regex"}
        return SchemaValidator(schema).isinstance_python
    except SchemaError as error:
        raise Fault(f"bad pattern: {str(error).splitlines()[-1].strip().removeprefix('error: ')}") from None


def matcher(pattern: str) -> Callable[[str], bool]:
    found = well_formed_matcher(pattern)
    return lambda text: found(text) if text.isascii() else matches_beyond_ascii(pattern, text)


def matches_beyond_ascii(pattern: str, text: str) -> bool:
    """One curly quote makes `\\b` fifty times as slow, though it means what it does in ASCII unless a letter is not."""
    text = well_formed(text)
    if "\\b" in pattern and not well_formed_matcher(r"[\w--[:ascii:]]")(text):
        pattern = _with_ascii_boundaries(pattern)
    return well_formed_matcher(pattern)(text)


@lru_cache(maxsize=512)
def _with_ascii_boundaries(pattern: str) -> str:
    if "\\b{" in pattern:
        return pattern
    return _CLASS_OR_ESCAPE.sub(lambda part: r"(?-u:\b)" if part[1] == "b" else part[0], pattern)


@lru_cache(maxsize=512)
def extractor(pattern: str) -> Callable[[str], list[str]]:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(_CLASS_OR_ESCAPE.sub(_widen, well_formed(pattern)), options)
    except re2.error as error:
        raise Fault(f"bad pattern: {error.args[0].decode(errors='replace')}") from None
    group = min(1, compiled.groups)

    def extract(text: str) -> list[str]:
        is_ascii = text.isascii()  # then bytes will do, whose offsets RE2 need not convert
        text = text if is_ascii else well_formed(text)
        matches = islice(compiled.finditer(text.encode() if is_ascii else text), limits.EXTRACTED + 1)
        found = [match.span(group) for match in matches]
        if len(found) > limits.EXTRACTED:
            raise Fault(f"more matches than the limit of {limits.EXTRACTED:,}")
        return [text[start:end] for start, end in found if start >= 0]

    return extract


def _widen(match: re.Match[str]) -> str:
    letter = match[1]
    if letter is None:
        return _ESCAPE.sub(lambda escape: _UNICODE_CLASSES.get(escape[1], escape[0]), match[0])
    if letter.lower() in _UNICODE_CLASSES:
        return f"[{'^' * letter.isupper()}{_UNICODE_CLASSES[letter.lower()]}]"
    return match[0]
