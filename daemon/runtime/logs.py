"""Logs on standard error: JSON lines, or short coloured lines on a terminal."""

import json
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import structlog
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text
from structlog.typing import EventDict, Processor, WrappedLogger

from cruxd.results.output.terminal import console, plain
from cruxd.state.database import hold_until_commit
from cruxd.state.meta import Mode
from cruxd.state.records.clock import system_time
from cruxd.state.records.text import printable
from cruxd.state.records.times import MINUTE, Instant, Now, format_day, format_time

log = structlog.get_logger()

_FOLD_SECONDS = 10 * MINUTE
_FOLD_MEMORY = 10_000
# These change from one repeat to the next. Any other field that differs makes it another fact.
_INCIDENTAL = frozenset({"retry", "total", "count", "markets", "exc_info"})
_PROGRESS_SECONDS = 5
_COLOURS = {"warning": "yellow", "error": "red"}
_stderr = console(stderr=True)


def configure(now: Now = system_time, mode: Mode = "live", *, scratch: bool = False) -> None:
    """In a replay or a demo, `timestamp` is the virtual time, and each line says so by `mode`.

    Work on a `scratch` file logs only what goes wrong, since none of its steps lasts.
    """

    def stamp(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
        marked = {} if mode == "live" else {"mode": mode}
        first = {"timestamp": format_time(now()), "level": event["level"], "event": event["event"]}
        return first | marked | dict(event)

    processors: list[Processor] = [
        _after_commit,
        structlog.processors.add_log_level,
        RepeatFilter(now),
        stamp,
        structlog.processors.format_exc_info,
        _write,
    ]
    level = logging.WARNING if scratch else logging.INFO
    structlog.configure(processors, structlog.make_filtering_bound_logger(level))
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)


def send_to_standard_logging() -> None:
    """For another's program, which decides for itself what is shown."""
    structlog.configure(
        [structlog.processors.JSONRenderer(default=str)],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )


def crashed(error: BaseException) -> None:
    log.error("crashed", error=repr(error), exc_info=error)


def _after_commit(_: WrappedLogger, method: str, event: EventDict) -> EventDict:
    """Hold an event back until its transaction commits, so that none tells of what was undone."""
    if method in ("info", "warning") and hold_until_commit(partial(getattr(log, method), **event)):
        raise structlog.DropEvent
    return event


class RepeatFilter:
    """Lets one error through every ten minutes, with the count of its repeats since the last."""

    def __init__(self, now: Now) -> None:
        self._now = now
        self._recent: dict[tuple[str, ...], tuple[Instant, int]] = {}
        self._lock = threading.Lock()

    def __call__(self, _: WrappedLogger, __: str, event: EventDict) -> EventDict:
        if event["level"] == "info" or "error" not in event:
            return event
        now = self._now()
        key = tuple(f"{name}={event[name]}" for name in sorted(event.keys() - _INCIDENTAL))
        with self._lock:
            shown_at, repeats = self._recent.pop(key, (None, 0))
            if shown_at is not None and 0 <= now - shown_at < _FOLD_SECONDS:
                self._recent[key] = shown_at, repeats + 1
                raise structlog.DropEvent
            self._recent[key] = now, 0
            if len(self._recent) > _FOLD_MEMORY:
                del self._recent[next(iter(self._recent))]
        return {**event, "repeats": repeats} if repeats else event


@contextmanager
def progress(
    first: int, last: int, label: Callable[[int], str] = format_day
) -> Iterator[Callable[[int], None]]:
    """Yields a function to tell a time or a count to. It draws a bar, or logs now and then."""
    length = max(last - first, 1)
    logged_at = -float("inf")
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    hidden = not sys.stderr.isatty()
    with Progress(*columns, console=_stderr, transient=True, disable=hidden) as bar:
        task = bar.add_task(label(first), total=length)

        def reached(now: Instant) -> None:
            nonlocal logged_at
            bar.update(task, completed=now - first, description=label(now))
            if hidden and (now == last or time.monotonic() - logged_at >= _PROGRESS_SECONDS):
                logged_at = time.monotonic()
                log.info("progress", percent=100 if now == last else 100 * (now - first) // length)

        yield reached


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        cause = f": {record.exc_info[1]!r}" if record.exc_info else ""
        log.warning(
            "library_warning", library=record.name, error=(record.getMessage() + cause)[:500]
        )


def _write(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    with suppress(OSError):  # a full disk or a closed pipe is no reason to lose a window
        if _stderr.is_terminal and sys.__stderr__ and sys.__stderr__.isatty():
            _stderr.print(_for_terminal(dict(event)), soft_wrap=True)
        else:
            sys.stderr.write(json.dumps(event, default=str) + "\n")
            sys.stderr.flush()
    raise structlog.DropEvent


def _for_terminal(event: dict[str, object]) -> Text:
    line = Text.assemble(
        (f"{event.pop('timestamp')} ", "dim"),
        (f"{event.pop('event'):<15}", f"bold {_COLOURS.get(str(event.pop('level')), '')}"),
    )
    trace = event.pop("exception", None)
    for key, value in event.items():
        if value not in (None, []):
            text = plain(str(value))
            line.append(f" {key}=", "dim").append(f'"{text}"' if " " in text else text)
    return line.append(f"\n{printable(str(trace))}") if trace else line
