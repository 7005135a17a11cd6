"""Regular expressions that are compiled on first use. A command loads about a hundred, and uses ten."""

import re
from typing import Any, cast


class _Lazy:
    def __init__(self, source: str, flags: int) -> None:
        self._source = source
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        value = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, value)
        return value


def lazy_pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    """Use its methods. The functions of `re` do not take it."""
    return cast("re.Pattern[str]", _Lazy(source, flags))
