"""Hides from one task the news that the archive gained after a moment, as a back-test must."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from cruxd.state.records.times import Instant

NONE: Instant = 2**62

_moment: ContextVar[Instant] = ContextVar("horizon", default=NONE)


@contextmanager
def at(moment: Instant) -> Iterator[None]:
    """For the current task and those that it starts, so that many windows can run at once."""
    token = _moment.set(moment)
    try:
        yield
    finally:
        _moment.reset(token)


def get() -> Instant:
    return _moment.get()
