"""Making any text mean only itself, in each language that we write."""

import html
import re

from fsm.values import printable

_LOOSE_UNDERSCORE = r"(?<![^\W_])_|_(?![^\W_])"  # between two letters it is not emphasis
_MERMAID = re.compile(
    rf"[^\w ,.()=/'?→+-]|{_LOOSE_UNDERSCORE}|^[ +-]|(?<=\d)[.)](?= )|(?<=direction) |(?<=www)\.", re.I
)
_MARKDOWN = re.compile(rf"[\\`*\[\]<>|&~$#@]|{_LOOSE_UNDERSCORE}|^[-+=]|:(?=\S)|(?<=www)\.")


def mermaid(text: str) -> str:
    """Mermaid has no quoting, so all but harmless characters become its numeric entities."""
    return _MERMAID.sub(lambda match: f"#{ord(match[0])};", printable(text)) or "#32;"


def dot(text: str) -> str:
    """The inside of a quoted label, where Graphviz expands backslashes and entities."""
    return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def markdown(text: str) -> str:
    escaped = _MARKDOWN.sub(r"\\\g<0>", printable(text).strip())
    return re.sub(r"^(\d+)([.)])", r"\1\\\2", escaped)


class Html(str):
    """Markup that we built. Any other string is escaped on its way into a tag."""

    __slots__ = ()


def tag(name: str, /, *children: str, **attributes: object) -> Html:
    """An element. In an attribute's name `_` stands for `-`, and a trailing one is dropped; None leaves it out."""
    opening = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    inside = "".join(child if isinstance(child, Html) else html.escape(printable(child)) for child in children)
    return Html(f"<{name}{opening}>" + ("" if name in ("meta", "wbr") else f"{inside}</{name}>"))
