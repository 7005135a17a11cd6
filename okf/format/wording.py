"""When one text repeats another: they differ only in white space, a final full stop and the first letter's case.

Any other sign may make another fact, as in `save!` and `save`, or "Do not merge, wait" without its comma.
"""

from okf.format import content
from okf.format.patterns import lazy_pattern
from okf.format.text import nfc

# The dot of `git add .` or of `cd ..` is no full stop.
_FULL_STOP = lazy_pattern(r"""(?<=[\w)`"'’”%+#])[.。]\Z""")


def of(body: str) -> str:
    """Return the form that a text shares with its repeats."""
    text = _FULL_STOP.sub("", nfc(content.gist(body)))
    return text[:1].lower() + text[1:]


def of_memory(body: str) -> set[str]:
    """Return a memory's wording with the reason that was given for it, and without."""
    return {of(text) for text in {body, content.without_reason(body)}}
