"""Render a memory's content as HTML in which nothing runs or loads.

comrak escapes all HTML in the text. So every tag in its output is its own, and patterns can find them safely.
`scripts/body.js` does the rest, which needs the tree of elements: callouts, embedded notes and the places of links.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Callable
from html import escape, unescape
from itertools import accumulate
from typing import NamedTuple
from urllib.parse import unquote

import comrak

from okf.format import markdown
from okf.types import Content

EXTERNAL = re.compile(r"https?://|mailto:", re.IGNORECASE)

_TOO_DEEP = re.compile(r"(?m)^(?:[ \t]*+>){200}")  # comrak takes quadratic time over nested quotations.
_FOOTNOTE = re.compile(r"\[\^[^\[\]\s]{1,100}+\]")
_FOOTNOTE_TEXT = re.compile(rf"(?m)^{_FOOTNOTE.pattern}(?=:)")
_CODE = re.compile(r"(<code[ >].*?</code>|<span data-math-style=.*?</span>)", re.DOTALL)
_COMMENT_ENDS = {"%%": "%%", "<!--": "-->"}  # Obsidian's, and HTML's
_CODE_SPAN_OR_COMMENT = re.compile(r"(?<!`)(`{1,3})(?!`)[^\n]{0,1000}?(?<!`)\1(?!`)|(?P<opening>%%|<!--)")
_SIZE = re.compile(r"(?:^|\|) ?(\d{1,4})(?:x(\d{1,4}))?$")  # after an image's name or label, as in `|100x50`
_ATTRIBUTE = re.compile(r"""\b(src|alt|width)=(?:"([^"]*)"|'([^']*)'|([^\s"']+))""")
# What is rewritten in comrak's output. The last choice passes over any other tag, so that none is changed inside.
_PARTS = re.compile(
    r'<a href="#(?P<footnote>[^"]*)"(?P<id> id="[^"]*")?(?P<back> class="footnote-backref")? data-footnote[^>]*>'
    r'|<a href="(?P<href>[^"]*)"(?P<wiki> data-wikilink="true")?[^>]*>'
    r'|<img src="(?P<src>[^"]*)" alt="(?P<alt>[^"]*)"[^>]*>'
    r"|!\[\[(?P<embed>[^\[\]<>|\n]{1,300}+)(?:\|(?P<label>[^\[\]<>\n]{0,300}+))?\]\]"
    r"|&lt;img (?P<attributes>[^<>\n]{1,500}?)/?&gt;"
    r"|(?<=[A-Za-z0-9_])<mark>(?P<compared>[^<]*)</mark>"  # as in `x==1 or y==2`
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
for _name in ("highlight", "math_dollars"):
    if hasattr(_EXTENSIONS, _name):  # Some versions of Python on Windows get an older comrak.
        setattr(_EXTENSIONS, _name, True)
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
    text, comments = _without_comments(text)
    pieces = _CODE.split(
        comrak.render_markdown(_escape_uncited_footnotes(text), _EXTENSIONS, render_options=_RENDERING)
    )
    pieces[::2] = [_PARTS.sub(lambda match: _rewrite_part(match, resolve), piece) for piece in pieces[::2]]
    pieces[1::2] = map(_with_dollars, pieces[1::2])
    if comments:  # A reader of Obsidian or GitHub would not see them, but a reviewer must be able to.
        summary = f"{len(comments)} hidden {'comment' if len(comments) == 1 else 'comments'}, which agents read too"
        pieces += ['<details class="comments">', f"<summary>{summary}</summary>"]
        pieces += [*map(_as_code_block, comments), "</details>"]
    return "".join(pieces)


def _with_dollars(code: str) -> str:
    """Put the dollar signs back around math, which stays as source. It may be no math at all, as in `$HOME/$USER`."""
    if not code.startswith("<span"):
        return code
    tag, _, source = code.removesuffix("</span>").partition(">")
    signs = "$$" if "display" in tag else "$"
    return f"{tag}>{signs}{source}{signs}</span>"


def is_image(path: str) -> bool:
    return _IMAGE_SUFFIX.search(path) is not None


def _without_comments(text: str) -> tuple[str, list[str]]:
    """Return a text without the comments that are outside its code, and those comments. One never closed stays."""
    if not any(opening in text for opening in _COMMENT_ENDS):
        return text, []
    line_starts = list(accumulate((len(line) + 1 for line in text.split("\n")), initial=0))
    in_code = {number for lines in markdown.code_lines(text) for number in lines}
    unclosed = set()
    kept = []
    comments = []
    done = 0
    for match in _CODE_SPAN_OR_COMMENT.finditer(text):
        opening = match["opening"]
        if not opening or opening in unclosed or match.start() < done:
            continue
        if bisect_right(line_starts, match.start()) - 1 in in_code:
            continue
        end = text.find(_COMMENT_ENDS[opening], match.end())
        if end < 0:
            unclosed.add(opening)
            continue
        kept.append(text[done : match.start()])
        comments.append(text[match.end() : end].strip())
        done = end + len(_COMMENT_ENDS[opening])
    return "".join([*kept, text[done:]]), comments


def _as_code_block(text: str) -> str:
    return f"<pre><code>{escape(text, quote=False)}</code></pre>"


def _escape_uncited_footnotes(text: str) -> str:
    """Turn each footnote that nothing refers to into plain text, since comrak would drop it."""
    if "[^" not in text:
        return text
    cited = set(_FOOTNOTE.findall(_FOOTNOTE_TEXT.sub("", text)))
    return _FOOTNOTE_TEXT.sub(lambda label: label[0] if label[0] in cited else f"\\{label[0]}", text)


def _rewrite_part(match: re.Match[str], resolve: Resolve) -> str:
    """Return the page's HTML for one link, image, embedded note or tag in comrak's output."""
    if match["footnote"] is not None:
        label = ' aria-label="Back to the text"' if match["back"] else ""
        return f'<a data-heading="{match["footnote"]}"{match["id"] or ""}{label}>'
    if match["href"] is not None:
        target = unescape(match["href"])
        return (
            _opening_link_tag(unquote(target), "wiki", resolve)
            if match["wiki"]
            else _opening_link_tag(target, "link", resolve)
        )
    if match["src"] is not None:
        return _image_html(unescape(match["src"]), "link", match["alt"], resolve)
    if match["embed"]:
        return _embed_html(unescape(match["embed"]).strip(), match["label"] or "", resolve)
    if match["attributes"]:
        return _image_tag_html(unescape(match["attributes"]), resolve) or match[0]
    if match["compared"]:
        return f"=={match['compared']}=="
    if match["block"]:
        return f'<{match["block"]} dir="auto">'
    return "<br>" if match["br"] else match[0]


def _embed_html(written: str, label: str, resolve: Resolve) -> str:
    """Return the HTML for `![[written|label]]`: an image, or else a link that the script fills with its target."""
    if is_image(written.partition("#")[0]):
        return _image_html(written, "wiki", label, resolve)
    tag = _opening_link_tag(written, "wiki", resolve)
    return f"<a data-embed{tag.removeprefix('<a')}{label or escape(written)}</a>"


def _image_tag_html(attributes: str, resolve: Resolve) -> str | None:
    """Return the HTML for an `<img>` in the text, as GitHub shows it, or None unless it names an image on the page."""
    values = {name: "".join(forms) for name, *forms in _ATTRIBUTE.findall(attributes)}
    source = values.get("src", "")
    if not (is_image(source) and resolve(source, "link")):
        return None
    width = values.get("width", "").removesuffix("px")
    return _image_html(
        source, "link", escape(values.get("alt", "")) + (f"|{width}" if width.isdigit() else ""), resolve
    )


def _opening_link_tag(written: str, kind: str, resolve: Resolve) -> str:
    """Return the `<a>` tag for a link's target as written.

    A link within the page gets `data-` attributes and no address. The page's script builds that, and finds the heading.
    """
    if kind == "link" and EXTERNAL.match(written):
        return f'<a href="{escape(written)}" target="_blank" rel="noopener noreferrer">'
    name, _, fragment = written.partition("#")
    heading = fragment if kind == "wiki" else unquote(fragment)
    place = f' data-heading="{escape(heading)}"' if heading else ""
    if not name and heading:
        return f"<a{place}>"
    target = resolve(name, kind) if name else None
    if target is None:
        return f'<a class="inert" title="Not in this page: {escape(written[:200])}">'
    return f'<a data-file="{escape(target.name)}">' if target.is_file else f'<a data-m="{escape(target.name)}"{place}>'


def _image_html(written: str, kind: str, label: str, resolve: Resolve) -> str:
    """Return the HTML for an image, whose `label` is HTML already, and may end in a size.

    An external image becomes a link, since loading it would tell its host who reads the page.
    """
    size = _SIZE.search(label)
    label = (label[: size.start()] if size else label) or escape(written[:200])
    width, height = size.groups() if size else ("", "")
    sizes = (f' width="{width}"' if width else "") + (f' height="{height}"' if height else "")
    if EXTERNAL.match(written):
        return f'{_opening_link_tag(written, "link", resolve)}<span class="image">Image: {label}</span></a>'
    name = written.partition("#")[0]  # Obsidian's themes style an image by what follows.
    target = resolve(name, kind) if name else None
    if target and target.is_file:
        return f'<img data-file="{escape(target.name)}" alt="{label}"{sizes}>'
    return f'<span class="image">Image: {label}</span>'
