"""Parse dates as people type them. Each result is in UTC, and a date without an offset is taken as UTC."""

from datetime import UTC, date, datetime
from functools import lru_cache
from typing import Any

from okf.debug import suppress
from okf.format.text import lazy_pattern

_MAX_LENGTH = 60  # characters
# Only text with three numbers, or with a month's name and a number, is worth loading the parser for.
_LIKE_A_DATE = lazy_pattern(
    r"(?i)\d[-/. ]+\d\d?[-/. ]+\d|^(?:19|20)\d{6}$|^(?=.*\d).*(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)"
)
_YEAR_FIRST = lazy_pattern(r"\d{4}")
_EAST_ASIAN = lazy_pattern(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]")
_UTC_BEFORE_OFFSET = lazy_pattern(r"(?i)(?:UTC|GMT)(?=[+-]\d)")  # dateutil would read UTC+2 as two hours behind.
_TIME_OF_DAY = lazy_pattern(r"(?i):|\dT\d|\d ?[ap]\.?m\b")
# A text is parsed once with each of these defaults. If the results differ, it left out a part of the date.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)


def iso(value: Any) -> datetime | None:
    """Parse an ISO 8601 date or date-time. Return None for any other value."""
    if isinstance(value, date):
        value = value.isoformat()
    if isinstance(value, str) and value.strip()[4:5] == "-":
        with suppress(ValueError, OverflowError):
            return _in_utc(datetime.fromisoformat(value.strip().upper()))
    return None


def readings(value: Any) -> tuple[datetime, ...]:
    """Return the moments that a value may mean, earliest first. `03/04/2027` has two, and a partial date has none."""
    moment = iso(value)
    if moment:
        return (moment,)
    text = str(value).strip() if isinstance(value, str | int) else ""
    return _parse_free_form(text) if 0 < len(text) <= _MAX_LENGTH else ()


def why_refused(value: Any) -> str:
    """Say how to write a value that is no date or an ambiguous one, as the end of an error message."""
    days = [f"{moment:%Y-%m-%d}" for moment in readings(value)]
    if days:
        return f"could be {' or '.join(days)}, so it should be written as one of those"
    return "should be a date such as 2026-06-30 or 2026-06-30T14:00:00Z"


def has_time_of_day(value: str | date) -> bool:
    return _TIME_OF_DAY.search(str(value)) is not None


@lru_cache(maxsize=256)
def _parse_free_form(text: str) -> tuple[datetime, ...]:
    """Parse a date in any common form with dateutil, and return each moment that it may mean."""
    text = _UTC_BEFORE_OFFSET.sub("", _EAST_ASIAN.sub(r"\1/\2/\3 ", text))
    if not _LIKE_A_DATE.search(text):
        return ()
    from dateutil import parser

    found = set()
    # Nobody writes the year, the day and then the month.
    orders = [(False, True)] if _YEAR_FIRST.match(text) else [(False, False), (True, False), (False, True)]
    for day_first, year_first in orders:
        with suppress(ValueError, ArithmeticError):
            first, second = (
                parser.parse(text, default=default, dayfirst=day_first, yearfirst=year_first, tzinfos=_zone_offset)
                for default in _DEFAULTS
            )
            if first == second and first.year >= 1_000:
                found.add(_in_utc(first))
    return tuple(sorted(found))


def _zone_offset(name: str | None, seconds: int | None) -> int:
    """Give dateutil a time zone's offset in seconds. Refuse a name alone, since several zones share one such as CST."""
    if name and seconds is None:
        raise ValueError(f"unknown time zone {name}")
    return seconds or 0


def _in_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
