"""Building HTML so that text is escaped unless it is known to be markup."""

from collections.abc import Iterable
from html import escape

from llmcontract.text import printable


class Html(str):
    """Markup of our own."""

    __slots__ = ()


Content = str | None | Iterable["Content"]


def joined(*contents: Content) -> Html:
    return Html("".join(map(_markup, contents)))


def _markup(content: Content) -> str:
    if content is None or isinstance(content, Html):
        return content or ""
    return escape(printable(content), quote=False) if isinstance(content, str) else joined(*content)


def tag(selector: str, *contents: Content, **attributes: str | int | bool | None) -> Html:
    """`selector` is a name and perhaps classes: `p.note`. In an attribute's name, `_` stands for `-`."""
    name, *classes = selector.split(".")
    written = "".join(
        f" {key.replace('_', '-')}" + ("" if value is True else f'="{escape(printable(str(value)))}"')
        for key, value in {"class": " ".join(filter(None, classes)) or None, **attributes}.items()
        if value is not None and value is not False
    )
    return Html(f"<{name}{written}>" + ("" if name in ("input", "meta") else f"{joined(*contents)}</{name}>"))
