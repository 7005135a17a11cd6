"""Render a memory's content as HTML in which nothing runs or loads.

comrak escapes all HTML in the text. So every tag in its output is its own, and patterns can find them safely.
"""

import json
import re
from collections.abc import Callable
from html import escape, unescape
from typing import NamedTuple
from urllib.parse import unquote

import comrak

from okf.types import Content

EXTERNAL = re.compile(r"https?://|mailto:", re.IGNORECASE)

_TOO_DEEP = re.compile(r"(?m)^(?:[ \t]*+>){200}")  # comrak takes quadratic time over nested quotations.
_FOOTNOTE = re.compile(r"\[\^[^\[\]\s]{1,100}+\]")
_FOOTNOTE_TEXT = re.compile(rf"(?m)^{_FOOTNOTE.pattern}(?=:)")
_CODE = re.compile(r"(<code[ >].*?</code>)", re.DOTALL)
# What is rewritten in comrak's output. The last choice passes over any other tag, so that none is changed inside.
_PARTS = re.compile(
    r'<a href="(?P<href>[^"]*)"(?P<wiki> data-wikilink="true")?[^>]*>'
    r'|<img src="(?P<src>[^"]*)" alt="(?P<alt>[^"]*)"[^>]*>'
    r"|!\[\[(?P<embed>[^\[\]<>|\n]{1,300}+)(?:\|[^\[\]<>\n]{0,300}+)?\]\]"
    r"|<blockquote>\n<p>\[!(?P<callout>[\w-]{1,30})\][+-]? ?(?P<title>[^\n<]*)"
    r"|(?P<br>&lt;br ?/?&gt;)"
    r"|<(?P<block>p|h[1-6]|ul|ol|table|blockquote)>"
    r"|<[^>]*>"
)
_IMAGE_SUFFIX = re.compile(r"(?i)\.(?:png|jpe?g|gif|webp|avif|svg|bmp)$")

_EXTENSIONS = comrak.ExtensionOptions()
_EXTENSIONS.autolink = True
_EXTENSIONS.footnotes = True
_EXTENSIONS.strikethrough = True
_EXTENSIONS.table = True
_EXTENSIONS.tasklist = True
_EXTENSIONS.wikilinks_title_after_pipe = True
_RENDERING = comrak.RenderOptions()
_RENDERING.escape = True


class Target(NamedTuple):
    """Where a link leads: to a memory, by its id on the page, or to another file of the vault, by its path."""

    name: str
    is_file: bool = False


# Takes a link's target as written, and its kind (`link`, `wiki` or `field`). Returns None if that is not on the page.
Resolve = Callable[[str, str], Target | None]


def render_markdown(content: Content, resolve: Resolve) -> str:
    """Return the HTML for a memory's content. A dict or a list is shown as JSON."""
    if not isinstance(content, str):
        return _as_code_block(json.dumps(content, indent=2, ensure_ascii=False))
    text = content.encode(errors="replace").decode()  # An escape in YAML or JSON may be a lone surrogate.
    if _TOO_DEEP.search(text):
        return _as_code_block(text)
    pieces = _CODE.split(
        comrak.render_markdown(_escape_uncited_footnotes(text), _EXTENSIONS, render_options=_RENDERING)
    )
    pieces[::2] = [_PARTS.sub(lambda match: _rewrite_part(match, resolve), piece) for piece in pieces[::2]]
    return "".join(pieces)


def _as_code_block(text: str) -> str:
    return f"<pre><code>{escape(text, quote=False)}</code></pre>"


def _escape_uncited_footnotes(text: str) -> str:
    """Turn each footnote that nothing refers to into plain text, since comrak would drop it."""
    if "[^" not in text:
        return text
    cited = set(_FOOTNOTE.findall(_FOOTNOTE_TEXT.sub("", text)))
    return _FOOTNOTE_TEXT.sub(lambda label: label[0] if label[0] in cited else f"\\{label[0]}", text)


def _rewrite_part(match: re.Match[str], resolve: Resolve) -> str:
    """Return the page's HTML for one link, image, embedded note, callout or tag in comrak's output."""
    if match["href"] is not None:
        target = unescape(match["href"])
        return (
            _opening_link_tag(unquote(target), "wiki", resolve)
            if match["wiki"]
            else _opening_link_tag(target, "link", resolve)
        )
    if match["src"] is not None:
        return _image_html(unescape(match["src"]), "link", match["alt"], resolve)
    if match["embed"] and _IMAGE_SUFFIX.search(match["embed"]):
        return _image_html(unescape(match["embed"]), "wiki", "", resolve)
    if match["embed"]:
        return f"{_opening_link_tag(unescape(match['embed']), 'wiki', resolve)}{match['embed']}</a>"
    if match["callout"]:
        title = match["title"] or match["callout"].capitalize()
        return f'<blockquote class="callout" dir="auto">\n<p dir="auto"><b>{title}</b>'
    if match["block"]:
        return f'<{match["block"]} dir="auto">'
    return "<br>" if match["br"] else match[0]


def _opening_link_tag(written: str, kind: str, resolve: Resolve) -> str:
    """Return the `<a>` tag for a link's target as written.

    A link within the page gets `data-` attributes and no address. The page's script builds that, and finds the heading.
    """
    if kind == "link" and EXTERNAL.match(written):
        return f'<a href="{escape(written)}" target="_blank" rel="noopener noreferrer">'
    name, _, fragment = written.partition("#")
    heading = fragment.rpartition("#")[2] if kind == "wiki" else unquote(fragment)
    place = f' data-heading="{escape(heading)}"' if heading else ""
    if not name and heading:
        return f"<a{place}>"
    target = resolve(name, kind) if name else None
    if target is None:
        return f'<a class="inert" title="Not in this page: {escape(written[:200])}">'
    return f'<a data-file="{escape(target.name)}">' if target.is_file else f'<a data-m="{escape(target.name)}"{place}>'


def _image_html(written: str, kind: str, label: str, resolve: Resolve) -> str:
    """Return the HTML for an image, whose `label` is HTML already.

    An external image becomes a link, since loading it would tell its host who reads the page.
    """
    label = label or escape(written[:200])
    if EXTERNAL.match(written):
        return f'{_opening_link_tag(written, "link", resolve)}<span class="image">Image: {label}</span></a>'
    target = resolve(written, kind) if written else None
    if target and target.is_file:
        return f'<img data-file="{escape(target.name)}" alt="{label}">'
    return f'<span class="image">Image: {label}</span>'
