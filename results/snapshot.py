"""Reads a database as it stood at a head of its ledger, or for the windows of one period."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cruxd.state import analysis, ledger, reader_scope, windows
from cruxd.state.database import Database
from cruxd.state.files import open_for_reading
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import Instant, format_time


class Scope(Struct, frozen=True):
    """Windows that opened in `[since, until)`, as they stood at the head `as_of`."""

    since: Instant | None = None
    until: Instant | None = None
    as_of: str | None = None  # a ledger hash, or the start of one
    models: tuple[str, ...] = ()  # as `named_models` reads them; none means all

    def __bool__(self) -> bool:
        return self != Scope()


class ScopeNote(Struct, frozen=True):
    """What an output says about its scope."""

    ledger_head: str | None
    options: str  # that give these figures again
    notes: list[str]  # sentences for the reader; none when the scope is empty


@contextmanager
def open_snapshot(path: Path, scope: Scope) -> Iterator[Database]:
    """One snapshot, in which every table and view holds only `scope`. The file is not changed."""
    with open_for_reading(path) as db, db.transaction():
        if scope:
            from cruxd.results.standings import rank  # slow to import
            from cruxd.results.window_scores import rescore

            head = _find_head(db, scope.as_of) if scope.as_of else None
            names = named_models(db, scope.models)
            for window_id in reader_scope.narrow(db, scope.since, scope.until, head, names):
                assert head is not None
                rescore(db, windows.get(db, window_id), head.at)
            rank(db)
        yield db


def scope_note(db: Database, scope: Scope) -> ScopeNote:
    """Say what `db`, which comes from `open_snapshot`, holds and how to have it again."""
    head = ledger.head(db)
    options, period, notes = [], [], []
    for flag, words, time in (
        ("--from", "at or after", scope.since),
        ("--to", "before", scope.until),
    ):
        if time is not None:
            options.append(f"{flag} {format_time(time)}")
            period.append(f"{words} {format_time(time)}")
    if period:
        notes.append(f"Only windows that opened {' and '.join(period)}.")
    if scope.models:
        options += [f"--models {shlex.quote(given)}" for given in scope.models]
        notes.append(
            f"Only these models: {', '.join(scope.models)}. Verdicts among fewer models need less "
            "evidence, so they hold only if the models were chosen before the results were seen."
        )
    if head:
        options.append(f"--as-of {head.hash}")
    if head and scope.as_of:
        notes.append(f"As of ledger entry {head.position:,}, made at {format_time(head.at)}.")
        notes.append(
            "Final scores, verdicts, voids and market outcomes are exactly as they were. The "
            "ledger does not hold provisional scores, prices that no final score rests on, news, "
            "draws or costs: these are cut off at that time, and include later backfills and "
            "pruning. An unfinished study's spending is today's."
        )
        if tables := reader_scope.not_rolled_back(db):
            notes.append(f"Not rolled back, for want of a time: {', '.join(tables)}.")
    return ScopeNote(head.hash if head else None, " ".join(options), notes)


def named_models(db: Database, given: Iterable[str]) -> list[str]:
    """Each of `given` is a model's name, or else several with commas between them."""
    known, names = analysis.models_with_cruxes(db), []
    for text in given:
        parts = [text] if text in known else list(filter(None, map(str.strip, text.split(","))))
        if not parts:
            raise UserError(f"{text!r} names no model; give names, with commas between them")
        names += parts
    if unknown := [name for name in names if name not in known]:
        choice = f"choose from {', '.join(known)}" if known else "none has a crux yet"
        raise UserError(f"{db.path} has no model named {unknown[0]}; {choice}")
    return names


def _find_head(db: Database, hash_start: str) -> ledger.Entry:
    found = ledger.find(db, hash_start)
    if len(found) > 1:
        raise UserError(f"{len(found)} ledger entries start with {hash_start}; give more digits")
    if not found:
        raise UserError(
            f"the ledger of {db.path} has no head {hash_start}; check the digits, and that this "
            "is the same run's database and no older than the figure"
        )
    return replace(found[0], at=ledger.latest_time(db, found[0].position))
