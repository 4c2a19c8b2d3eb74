import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ralph.agents.resets import reset_in_headers, reset_in_message

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def at(text):
    return datetime.fromisoformat(text).timestamp()


NOW = at("2026-12-25T12:00:00Z")


@pytest.fixture
def in_new_york():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("in_new_york")
@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("You've hit your limit · resets 1:34pm (UTC)", "2026-12-25T13:34Z"),
        ("Your limit will reset at 7pm (Asia/Tokyo).", "2026-12-26T19:00+09:00"),
        ("Session limit reached ∙ resets 10am", "2026-12-25T10:00-05:00"),
        ("resets 6am", "2026-12-26T06:00-05:00"),
        ("resets 12am (UTC)", "2026-12-26T00:00Z"),
        ("resets 12:30pm (UTC)", "2026-12-25T12:30Z"),
        ("resets 11:59am (UTC)", "2026-12-25T11:59Z"),
        ("resets at 18:05", "2026-12-25T18:05-05:00"),
        ("resets Dec 28 at 9am (Europe/Paris)", "2026-12-28T09:00+01:00"),
        ("resets Jan 2, 9:30am (UTC)", "2027-01-02T09:30Z"),
        ("or try again at 1:32 PM.", "2026-12-25T13:32-05:00"),
        ("Try again at Jul 3rd, 2027 1:33 PM.", "2027-07-03T13:33-04:00"),
    ],
)
def test_clock_times(message, expected):
    assert reset_in_message(message, NOW) == at(expected)


@pytest.mark.parametrize(
    ("message", "seconds"),
    [
        ("Your quota will reset after 2h0m0s.", 7200),
        ("Please retry in 34.5s.", 34.5),
        ("Please try again in 250ms.", 0.25),
        ("try again in 2 days 3 hours 1 minute.", 183_660),
        ("Resets in 1 hour and 5 minutes", 3900),
    ],
)
def test_durations(message, seconds):
    assert reset_in_message(message, NOW) == NOW + seconds


@pytest.mark.parametrize(
    "message",
    [
        "try again later",
        "retry 3 of 5",
        "try again in 2 months",
        "resets 25:00",
        "resets Feb 30, 9am",
        "resets 9am (Nowhere/Land)",
    ],
)
def test_no_time_is_better_than_a_wrong_one(message):
    assert reset_in_message(message, NOW) is None


def test_tomorrow_is_shorter_when_the_clocks_go_forward():
    evening = at("2027-03-13T20:00-05:00")
    assert reset_in_message("resets 10am (America/New_York)", evening) == at("2027-03-14T10:00-04:00")


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Retry-After": "30"}, NOW + 30),
        ({"retry-after": "30", "retry-after-ms": "1500"}, NOW + 1.5),
        ({"retry-after": "Fri, 25 Dec 2026 13:00:00 GMT"}, NOW + 3600),
        ({"retry-after": "inf"}, None),
        ({}, None),
    ],
)
def test_headers(headers, expected):
    assert reset_in_headers(headers, NOW) == expected


@quick
@given(
    now=st.datetimes(datetime(2024, 1, 1), datetime(2034, 1, 1), timezones=st.just(UTC)),
    ahead=st.timedeltas(timedelta(0), timedelta(hours=22)),
    zone=st.sampled_from(["UTC", "Asia/Kathmandu", "Pacific/Kiritimati", "Etc/GMT+12"]),
    wording=st.sampled_from(["%I:%M%p", "at %H:%M", "%b %d, %I:%M %p", "at %B %d, %Y %I:%M %p"]),
)
def test_a_printed_time_is_read_back_to_the_minute(now, ahead, zone, wording):
    reset = (now + ahead).astimezone(ZoneInfo(zone))
    message = f"resets {reset.strftime(wording)} ({zone})"
    assert reset_in_message(message, now.timestamp()) == reset.replace(second=0, microsecond=0).timestamp()


@quick
@given(st.lists(st.sampled_from(["in ", "Feb ", "0", "29 ", "9999 ", "7", ":61", "pm", "h", " (", "/", ")", "Asia"])))
def test_scraps_of_a_time_never_raise(scraps):
    text = "".join(scraps)
    for reset in reset_in_message(f"resets {text}", NOW), reset_in_headers({"retry-after": text}, NOW):
        assert reset is None or reset >= NOW - 366 * 86400
