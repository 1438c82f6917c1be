"""What a page can depend on, and how to tell that it has changed."""

from typing import Literal, TypeAlias

from cruxd.state import freshness, lock, meta
from cruxd.state.database import Database
from cruxd.state.records.times import MINUTE

# Every page depends on `clock`, which moves once a minute.
Topic: TypeAlias = Literal["results", "prices", "health", "clock"]
Stamps: TypeAlias = dict[Topic, object]


class Changes:
    """Tells which topics have changed. It belongs to one connection."""

    def __init__(self) -> None:
        self._commits: object = None
        self._stamps: Stamps = {}

    def stamps(self, db: Database) -> Stamps:
        with db.transaction():
            minute = meta.now(db) // MINUTE
            if (commits := freshness.commits(db)) != self._commits:
                self._stamps = {
                    "results": freshness.results(db),
                    "prices": freshness.quotes(db),
                    "health": freshness.health(db),
                }
                self._commits = commits
        health = self._stamps["health"], lock.is_held(db.path)  # a daemon that dies commits nothing
        return self._stamps | {"health": health, "clock": minute}
