"""Search the project's source for the files that may define some names, so that only those need to be parsed."""

import re
import time
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from okf.anchors import code
from okf.anchors.treesitter import GRAMMARS
from okf.store import git

SOURCE = [f"*{suffix}" for grammar in GRAMMARS.values() for suffix in sorted(grammar.suffixes)]
_LONGEST_LINE = 400  # A longer one is generated or minified.
_WORD = re.compile(r"\w+")

# Each pair matches the text before a name and the text after it. A false match costs only a parse.
_PYTHON_FORMS = [
    (r"\s*(?:async def|def|class|type)\s+", r""),
    (r"\s*", r"(?::|\s+=(?!=)).*[^,]$"),  # A parameter or an argument would end in a comma.
    (r"", r"="),
]
_KEYWORD = r"class|const|def|define|enum|fn|func|function|interface|let|macro_rules!|mod|module|namespace|record|static"
_KEYWORD += r"|struct|trait|type|union|using|var"
_TYPE = r"(?!\s*(?:await|case|else|export default|go|defer|import|new|return|throw|yield)\s)[\w\s<>\[\],.:*&?@]*"
_OTHER_FORMS = [
    (rf"(?:.*\W)?(?:{_KEYWORD})[\s*]+(?:mut |self\.)?", r""),
    (r"func \(.*\) ", r""),  # a method in Go
    (r"func \([\w\s*]*", r".*\) \w"),  # its receiver
    (r"\s*impl\b.*", r""),
    (r"(?!\s).*\w::|.*\b(?:exports|prototype)\.", r"\s*[(=]"),  # a member that is defined outside its class
    (r"(?!\s).*[\s*&]", r"::"),  # that class
    (rf"{_TYPE}[\w>\]?][\s*&]+", r"\s*(?:[(<=;:{\[]|$)"),  # after a type or a modifier
    (r"\s*[*#]?", r"(?:<.*>)?\((?:.*(?:[{}]|\):.*))?$"),  # a method with neither, as opposed to a call
    (r"\s*#?", r"\s*(?:[?!]?:(?!:)|=(?!=))|\s+[\w*\[]"),  # a field or a constant
    (r"\s*(?=[A-Z]|$)", r",?$"),  # a member of an enum
    (r"\}\s*", r";"),  # the end of a typedef
]
_PYTHON = [(re.compile(before), re.compile(after)) for before, after in _PYTHON_FORMS]
_OTHERS = [(re.compile(before), re.compile(after)) for before, after in _OTHER_FORMS]
# What stands before the name of a package in a line that imports it.
_IMPORT = re.compile(
    r"""\s*(?:from|use|import(?: [\w.*]+ as)?) |.*\b(?:from |require[( ])['"]|\s*(?:import )?"[\w.-]+\.\w+/(?:\S*/)?"""
)


class Candidates(NamedTuple):
    """What a search found out about some names."""

    files: dict[str, set[str]]  # for each name, the files with a line that looks like its definition
    imported: set[str]  # the names of packages that the project imports


def search(project: Path, names: Collection[str], deadline: float, commit: str | None = None) -> Candidates:
    """Search all source files, or those of a commit, for the names at once.

    Raise `TimeoutError` once `time.monotonic` passes the deadline.
    """
    found = Candidates({name: set() for name in names}, set())
    seconds = deadline - time.monotonic()
    lines = git.lines_with_words(project, names, SOURCE, skipped=code.NOT_SOURCE, seconds=seconds, commit=commit)
    for number, (path, line) in enumerate(lines, 1):
        if number % 1_000 == 0 and time.monotonic() > deadline:
            raise TimeoutError
        if len(line) > _LONGEST_LINE:
            continue
        for word in _WORD.finditer(line):
            name = word[0]
            if name in found.files and path not in found.files[name]:
                before, after = line[: word.start()], line[word.end() :].rstrip()
                if _IMPORT.fullmatch(before):
                    found.imported.add(name)
                elif _may_define(path, before, after):
                    found.files[name].add(path)
    return found


def may_define_in_line(path: str, line: str, name: str) -> bool:
    """Tell whether a line of a source file looks like a name's definition."""
    words = _WORD.finditer(line) if len(line) <= _LONGEST_LINE else ()
    return any(_may_define(path, line[: one.start()], line[one.end() :].rstrip()) for one in words if one[0] == name)


def _may_define(path: str, before: str, after: str) -> bool:
    """Tell whether a name looks like a definition, by the text on either side of it in its line."""
    forms = _PYTHON if path.endswith((".py", ".pyi")) else _OTHERS
    return any(end.match(after) and start.fullmatch(before) for start, end in forms)
