"""When a limit lifts, from the many ways in which providers say so. Times are seconds since the epoch."""

import contextlib
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from ralph.util.patterns import lazy_compile

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_UNIT_SECONDS = {"ms": 0.001, "mil": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}

_LEAD = r"\b(?:resets?|try\sagain|retry(?:ing)?|regain\saccess)\s+"
_AMOUNT = lazy_compile(
    r"(\d{1,9}(?:\.\d+)?) ?(ms|milliseconds?|s|sec(?:ond)?s?|m|min(?:ute)?s?|h|hours?|hrs?|d|days?)(?![a-z])",
    re.IGNORECASE,
)
_DURATION = lazy_compile(rf"{_LEAD}(?:in|after) (?P<amounts>(?:{_AMOUNT.pattern}(?:,? (?:and )?)?)+)", re.I)
_CLOCK = lazy_compile(
    rf"""{_LEAD} (?:(?:at|on)\s)?
    (?:(?P<month>{"|".join(_MONTHS)})[a-z]*\s(?P<day>\d\d?)(?:st|nd|rd|th)?,?\s(?:(?P<year>\d{{4}}),?\s)?(?:at\s)?)?
    (?P<hour>\d\d?) (?=:\d\d|\s?[ap]m) (?::(?P<minute>\d\d))? (?:\s?(?P<half>[ap]m))?
    (?:\s(?:\((?P<zone>[\w/+-]+)\)|(?P<utc>UTC|GMT)\b))?""",
    re.IGNORECASE | re.VERBOSE,
)
_ISO_DATE = lazy_compile(
    rf"""{_LEAD} (?:(?:at|on|after)\s)? (?P<date>\d{{4}}-\d\d-\d\d)
    (?:(?:T|\s|,?\sat\s) (?P<time>\d\d:\d\d(?::\d\d)?) (?:\.\d+)?)?
    (?:\s?\(?(?:(?P<offset>[+-]\d\d:?\d\d)|(?P<utc>Z|UTC|GMT)\b))?""",
    re.IGNORECASE | re.VERBOSE,
)

# A clock time drops its seconds, so at 10:00:20 "resets 10am" means any moment now, not tomorrow.
_JUST_PAST = timedelta(minutes=5)


def reset_in_message(message: str, now: float) -> float | None:
    """The reset time that a message names. With no zone it is local time, since the program ran here."""
    if match := _DURATION.search(message):
        return now + sum(float(amount) * _seconds(unit) for amount, unit in _AMOUNT.findall(match["amounts"]))
    with contextlib.suppress(ValueError, LookupError, OverflowError, OSError):  # No such date, or zone.
        if match := _ISO_DATE.search(message):
            offset = "Z" if match["utc"] else match["offset"] or ""
            return datetime.fromisoformat(f"{match['date']}T{match['time'] or '00:00'}{offset}").timestamp()
        if match := _CLOCK.search(message):
            return _next_occurrence(match, now)
    return None


def reset_in_headers(headers: Mapping[str, str], now: float) -> float | None:
    values = {name.lower(): value.strip() for name, value in headers.items()}
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", values.get(name, "")):
            return now + float(values[name]) * unit
    from email.utils import parsedate_to_datetime  # Slow to import, and seldom needed.

    with contextlib.suppress(ValueError, OverflowError):
        return parsedate_to_datetime(values.get("retry-after", "")).timestamp()
    return None


def _seconds(unit: str) -> float:
    return next(seconds for start, seconds in _UNIT_SECONDS.items() if unit.lower().startswith(start))


def _next_occurrence(clock: re.Match[str], now: float) -> float:
    zone: tzinfo | None = ZoneInfo(clock["zone"]) if clock["zone"] else UTC if clock["utc"] else None
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"].lower() == "pm" else 0)
    today = datetime.fromtimestamp(now, zone).replace(
        hour=hour, minute=int(clock["minute"] or 0), second=0, microsecond=0
    )
    if not clock["month"]:
        days = (today + timedelta(days=offset) for offset in (-1, 0, 1, 2))
        return next(day.timestamp() for day in days if day.timestamp() > now - _JUST_PAST.total_seconds())
    month = _MONTHS.index(clock["month"].lower()) + 1
    # A date without a year is never far off: "Jan 2", said in December, is next year's.
    year = int(clock["year"] or today.year + round((today.month - month) / 12))
    return today.replace(year=year, month=month, day=int(clock["day"])).timestamp()
