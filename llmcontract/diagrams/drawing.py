"""A diagram as users hold it: in any format, as a file, or in a notebook."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llmcontract.diagrams.mermaid import mermaid_source
from llmcontract.diagrams.paths import path_of
from llmcontract.diagrams.picture import Sheet, sheet_picture
from llmcontract.diagrams.svg import card_svg, sheet_svg
from llmcontract.errors import Error

if TYPE_CHECKING:
    from llmcontract.contract import Contract

FORMATS = ("svg", "png", "dot", "mermaid")
LAYOUTS = ("builtin", "graphviz")
_SUFFIXES = {".svg": "svg", ".png": "png", ".dot": "dot", ".gv": "dot", ".mmd": "mermaid", ".mermaid": "mermaid"}


class Diagram:
    """Get one from `diagram`."""

    def __init__(self, sheet: Sheet, whole: bool) -> None:
        self._sheet, self._whole = sheet, whole

    def svg(self, layout: str = "builtin") -> str:
        """Our own layout needs no program, and follows light and dark. The other is "graphviz"."""
        if layout not in LAYOUTS:
            raise ValueError(f'`layout` is "builtin" or "graphviz", not {layout!r}')
        if layout == "graphviz":
            return self._through_dot("svg").decode()
        return sheet_svg(self._sheet) if self._whole else card_svg(self._sheet.rules[0])

    def png(self) -> bytes:
        return self._through_dot("png")

    def dot(self) -> str:
        from llmcontract.diagrams.dot import dot_source

        return dot_source(self._sheet, self._whole)

    def mermaid(self) -> str:
        return mermaid_source(self._sheet, self._whole)

    def render(self, format: str, layout: str = "builtin") -> bytes:
        match format:
            case "png":
                return self.png()
            case "svg":
                return (self.svg(layout).rstrip() + "\n").encode()
            case "dot":
                return self.dot().encode()
            case "mermaid":
                return self.mermaid().encode()
        raise ValueError(f"`format` is one of {', '.join(FORMATS)}, not {format!r}")

    def save(self, path: str | os.PathLike[str], format: str | None = None, layout: str = "builtin") -> None:
        """Without `format`, the file's suffix gives it."""
        format = format or _SUFFIXES.get(Path(path).suffix.lower())
        if format is None:
            raise Error(f"cannot tell the format of {path}; name the format, or end the name in {', '.join(_SUFFIXES)}")
        Path(path).write_bytes(self.render(format, layout))

    def _through_dot(self, format: str) -> bytes:
        from llmcontract.diagrams.dot import run_dot

        return run_dot(self.dot(), format)

    def _repr_svg_(self) -> str:
        return self.svg()

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        bundle = {"image/svg+xml": self.svg(), "text/plain": repr(self)}
        return {
            kind: data for kind, data in bundle.items() if kind in (include or bundle) and kind not in (exclude or ())
        }

    def __repr__(self) -> str:
        return f"<Diagram of {self._sheet.name}: {', '.join(rule.name for rule in self._sheet.rules)}>"


def diagram(contract: Contract, rule: str | Iterable[str] | None = None, conversation: Any = None) -> Diagram:
    """The whole contract, or the rule or rules named.

    `conversation` is one that `read_conversations` gave, or a list of a provider's messages: its path is overlaid.
    """
    names = [rule] if isinstance(rule, str) else list(dict.fromkeys(rule or ()))
    if names:
        contract = contract.only(*names)
    path = () if conversation is None else path_of(contract, getattr(conversation, "observations", conversation))
    return Diagram(sheet_picture(contract.program, path), whole=len(names) != 1)
