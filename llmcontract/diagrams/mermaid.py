"""A picture as a Mermaid flowchart, which can dash a link where its state diagram cannot."""

import re
from collections.abc import Iterable

from llmcontract.diagrams.palette import COLOURS
from llmcontract.diagrams.picture import Node, RulePicture, Sheet

# All that Mermaid, Markdown or HTML could take for syntax. An underscore is harmless inside a word.
_SPECIAL = re.compile(r"[\"#$%&*:;<>\[\\\]`{|}~]|(?<![^\W_])_|_(?![^\W_])|^[-+]|(?<=\d)[.)](?= )")


def mermaid_source(sheet: Sheet, whole: bool) -> str:
    """`whole` adds the contract's title and its glossary to the rules."""
    lines = ["flowchart LR"]
    if whole:
        lines.append(f"  about[{_label([f'contract {sheet.name}', sheet.description])}]:::note")
    for index, picture in enumerate(sheet.rules):
        lines += [f"  subgraph r{index}[{_label([picture.name])}]", "    direction LR"]
        lines += [f"    {line}" for line in _rule(f"r{index}", picture)]
        lines.append("  end")
    for index, (heading, entries) in enumerate(sheet.glossary.items() if whole else ()):
        lines.append(f"  g{index}[{_label([heading, *entries])}]:::note")
    lines.append("  classDef note fill:none,stroke:none,text-align:left")
    if any(node.visited for picture in sheet.rules for node in picture.nodes):
        ground = f"fill:{COLOURS['path'].light},color:{COLOURS['ink'].light}"
        lines += [
            f"  classDef visited {ground}",
            f"  classDef current {ground},stroke:{COLOURS['now'].light},stroke-width:3px",
            f"  classDef broken {ground},stroke:{COLOURS['refuse'].light},stroke-width:3px",
        ]
    lines.append('%%{init: {"flowchart": {"wrappingWidth": 520}}}%%')  # by default a note is a few words wide
    return "\n".join(lines) + "\n"


def _rule(prefix: str, picture: RulePicture) -> Iterable[str]:
    about = [picture.sentence]
    if requirement := picture.requirement:
        about.append("on " + " | ".join(map(str, requirement.on)))
        about += [f"{'and' if index else 'needs'} {line}" for index, line in enumerate(requirement.conditions)]
        about.append(requirement.outcome)
    about += [picture.terms, *(f"where {line}" for line in picture.definitions)]
    yield f"{prefix}about[{_label(about)}]:::note"
    if picture.nodes:
        yield f'{prefix}about ~~~ {prefix}start((" ")) --> {prefix}s0'
    for index, node in enumerate(picture.nodes):
        yield f"{prefix}s{index}{_state(node)}"
    for arrow in picture.arrows:
        link = "-.->" if arrow.sign == "?" else "==>" if arrow.taken else "-->"
        yield f"{prefix}s{arrow.source} {link}|{_label(map(str, arrow.moves))}| {prefix}s{arrow.target}"


def _state(node: Node) -> str:
    label = _label([node.title, node.note, *(f"✕ {move}" for move in node.refused)])
    mark = "broken" if node.broken else "current" if node.current else "visited" if node.visited else ""
    return (f"((({label})))" if node.terminal else f"({label})") + (mark and f":::{mark}")


def _label(lines: Iterable[str]) -> str:
    return '"' + "<br>".join(_SPECIAL.sub(lambda match: f"#{ord(match[0])};", line) for line in lines if line) + '"'
