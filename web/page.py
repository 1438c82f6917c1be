"""What a page is. Each is a function from the database to data, and a template for that data."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, TypeAlias, TypeVar

from cruxd.state.database import Database
from cruxd.state.records.times import Instant
from cruxd.web.changes import Topic

T = TypeVar("T")
Data: TypeAlias = dict[str, Any]

_TIMES = {"at", "start", "end", "deadline", "pivot", "oracle_pivot", "planned_end", "day", "since"}


class PageError(Exception):
    """Answered with this status, and with the message as it stands."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Cache:
    """Keeps one slow result under each name, for as long as its stamp stays the same."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[object, Any]] = {}

    def get(self, name: str, stamp: object, compute: Callable[[], T]) -> T:
        kept = self._kept.get(name)  # read once, since another thread may replace it
        if not kept or kept[0] != stamp:
            self._kept[name] = kept = stamp, compute()
        value: T = kept[1]
        return value


@dataclass(frozen=True)
class Address:
    """Which of a page's instances is wanted."""

    id: int = 0
    query: Mapping[str, str] = field(default_factory=dict)
    whole: bool = False  # a list unpaged, for the published site's search


@dataclass(frozen=True)
class PageRequest:
    db: Database  # inside a transaction
    now: Instant
    address: Address
    memo: Cache
    summarised: Data  # what the page's summaries gave


@dataclass(frozen=True)
class Summary:
    """The part of a page's data that reads the whole database, and so is made in the background."""

    stamp: Callable[[Database, Instant], object]  # cheap, and changes when the data does
    gather: Callable[[Database], Data]
    may_lag: bool = False  # if so, the page gives its time; if not, the whole page is held back


@dataclass(frozen=True)
class SitePage:
    path: str  # with `{id}` if there are many
    template: str
    load: Callable[[PageRequest], Data]
    section: str  # its entry in the menu, which leads to the section's first page
    api: str | None = None  # where its data is served under /api/, which makes it a contract
    topics: tuple[Topic, ...] = ("results",)
    parameters: tuple[str, ...] = ()
    addresses: Callable[[Database], Iterable[Address]] = lambda db: [Address()]  # to publish
    summaries: tuple[Summary, ...] = ()


def moment(time: Instant | None) -> datetime | None:
    return None if time is None else datetime.fromtimestamp(time, UTC)


def pick(record: object, *names: str) -> Data:
    """Give out only the named fields, so that one added to a record stays private."""
    return {name: getattr(record, name) for name in names}


def dated(row: Mapping[str, Any]) -> Data:
    """Turn the row's times into datetimes, which JSON then spells as the views do."""
    return {
        name: moment(value) if name in _TIMES or name.endswith("_at") else value
        for name, value in row.items()
    }
