"""Senders' clocks, which may be unset or wrong."""

from datetime import UTC, datetime, timedelta

from dueprocess_schemas.observation import Observation

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_YEAR_2000 = 946_684_800 * 10**9
_DAY = 86_400 * 10**9


def is_odd(seen: Observation) -> bool:
    """Whether a time of it is zero, before 2000, or more than a day past its receipt."""
    latest = seen.received * 10**6 + _DAY
    return not (_YEAR_2000 <= seen.start <= latest and _YEAR_2000 <= seen.end <= latest)


def moment(nanoseconds: int) -> datetime:
    return _EPOCH + _MICROSECOND * (nanoseconds // 1000)
