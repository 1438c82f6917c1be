"""Work that calls models: a running daemon does it while we follow, or else we do it here."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from cruxd.daemon.runtime import inbox, logs
from cruxd.state import lock, meta, site_queries
from cruxd.state.files import open_for_reading

S = TypeVar("S")
T = TypeVar("T")


def run_or_follow(
    path: Path,
    request: inbox.Request,
    reply: type[S],
    here: Callable[[], T],
    follow: Callable[[S, int], T],
    cancel: Callable[[S], object],
) -> T:
    """`follow` is given the daemon's reply, and the last call that was made before the request."""
    if not (path.exists() and lock.is_held(path)):
        return here()
    with open_for_reading(path) as db:
        logs.configure(meta.clock_of(db), meta.mode(db))
        last_call = site_queries.last_call(db)
    started = inbox.submit(path, request, reply)
    try:
        return follow(started, last_call)
    except KeyboardInterrupt:
        cancel(started)
        raise


def while_daemon_runs(path: Path, progress_seconds: float) -> Iterator[bool]:
    """Yields whether progress is due. It never takes the lock from a restarting daemon."""
    held_at = logged_at = time.monotonic()
    while time.monotonic() - held_at <= inbox.TIMEOUT_SECONDS:
        if due := time.monotonic() - logged_at >= progress_seconds:
            logged_at = time.monotonic()
        yield due
        time.sleep(0.5)
        if lock.is_held(path):
            held_at = time.monotonic()
