"""What a check is, and how one is made."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal, TypeAlias

import structlog
from msgspec import Struct
from structlog.typing import EventDict, WrappedLogger

from cruxd.daemon.config.settings import Config
from cruxd.state.records.errors import OutsideError, UserError
from cruxd.state.records.times import Now
from cruxd.streams.http import Http

Result: TypeAlias = Literal["ok", "warning", "failed", "skipped"]

_NO_ANSWER = re.compile(r"cannot reach|did not answer|answered \d{3}\b")
_warnings: ContextVar[list[str]] = ContextVar("warnings")


class Setup(Struct, frozen=True):
    config: Config
    http: Http
    now: Now


class Check(Struct, frozen=True):
    """`run` returns what it found, or raises OutsideError, UserError, Doubt or Skip."""

    name: str
    run: Callable[[], Awaitable[str]]
    setting: str = ""  # where its address is set, unless its errors name their own cure


class Finding(Struct, frozen=True):
    name: str
    result: Result
    detail: str
    cure: str = ""


class CheckWarning(Exception):
    """The daemon can run, but the operator should know."""


class Skip(Exception):
    """The check could not be tried, or need not be."""


async def make(check: Check, seconds: float) -> Finding:
    """Call it in a task of its own, inside `overhearing`."""
    _warnings.set(warnings := list[str]())
    try:
        async with asyncio.timeout(seconds):
            detail = await check.run()
    except CheckWarning as doubt:
        return Finding(check.name, "warning", "; ".join([str(doubt), *warnings[:1]]))
    except Skip as skip:
        return Finding(check.name, "skipped", str(skip))
    except TimeoutError:
        cause = f"it did not answer in {seconds:g} s"
        return Finding(check.name, "failed", cause, _cure(check, cause) or "try again")
    except (OutsideError, UserError) as error:
        cure = _cure(check, str(error)) if isinstance(error, OutsideError) else ""
        return Finding(check.name, "failed", str(error), cure)
    except Exception as error:  # one odd answer must not hide the other findings
        return Finding(check.name, "failed", repr(error), "this is a fault in cruxd; report it")
    return Finding(check.name, "warning" if warnings else "ok", "; ".join([detail, *warnings[:3]]))


def _cure(check: Check, cause: str) -> str:
    if not check.setting:
        return ""
    if _NO_ANSWER.search(cause):
        return f"check the network and {check.setting}; if both are right, try again later"
    return (
        f"it answers, but not as expected; if {check.setting} is right, "
        "the service has changed, so look for a newer cruxd"
    )


@contextmanager
def overhearing() -> Iterator[None]:
    """The clients log what they skip and carry on. Here, that goes into the check's finding."""

    def note(_: WrappedLogger, level: str, event: EventDict) -> EventDict:
        name = event.pop("event")
        if level != "info" and name != "library_warning":
            details = ", ".join(f"{key}: {value}" for key, value in event.items() if value)
            _warnings.get([]).append(f"{name} ({details})")
        raise structlog.DropEvent

    before = structlog.get_config()["processors"]
    structlog.configure([note])
    try:
        yield
    finally:
        structlog.configure(before)
