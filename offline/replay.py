"""Plays a tape through the lifecycle, on a virtual clock."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from cruxd.daemon.app import Lifecycle, open_context
from cruxd.daemon.config.settings import Config
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle import study
from cruxd.daemon.lifecycle.draw import Draw
from cruxd.daemon.runtime.loops import Loop, Service
from cruxd.daemon.services.budget import Budget
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.offline.cap import Cap
from cruxd.offline.tape_script import Script
from cruxd.results.window_scores import rescore_unfinished
from cruxd.state import articles, markets, meta, prices, schedule
from cruxd.state.calls import Attribution
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Window
from cruxd.state.records.choice import PLAIN
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY, HOUR, MINUTE, Instant, format_time
from cruxd.state.records.world import Market
from cruxd.streams.tapes.playback import Playback
from cruxd.streams.tapes.tape import Tape

_LONGEST_REAL_WAIT = 2 * MINUTE
_ROWS_HASHED_AT_ONCE = 10_000
# The fields that a tape's records have gained since the first release, with their defaults.
_LATER: dict[str, object] = {"brief": None, "forecasts": (), "identity": {}, "basis": None}
_LATER |= {"origin": "feed", "revises": None, "evidence": None, "sample": 1}
_LATER |= {"slugs": (), "choice": PLAIN}
_EVER = 36_500  # days


class _ReplayCap(Cap):
    """Below the cap, the daemon's rules still keep optional calls from starving a window."""

    def allow(self, attribution: Attribution, dollars: float | None) -> None:
        self.keep_to_study(attribution, dollars)
        super().allow(attribution, dollars)
        if attribution.purpose not in ("generate", "close", "verify"):
            Budget.allow(self, attribution, dollars)


class _CappedModels(Models):
    budget_type = _ReplayCap
    budget: Cap


class TapeSource:
    """A tape as the source of markets, prices and news."""

    def __init__(self, ctx: Context, playback: Playback) -> None:
        self._ctx = ctx
        self._playback = playback

    def play(self, *, running: bool) -> None:
        """Store what has happened by now. With `running`, the unfinished hour's bars too."""
        db, now = self._ctx.db, self._ctx.now()
        happened = self._playback.advance(now, running)
        with db.transaction():
            markets.save(db, happened.markets, now)
            prices.save_bars(db, happened.bars)
            prices.save_quotes(db, happened.quotes)
            articles.add_in_bulk(db, happened.articles)

    def catalogue(self) -> list[Market]:
        now = self._ctx.now()
        known = self._playback.catalogue(now)
        markets.save(self._ctx.db, known, now)
        return known

    async def prepare(self, market: Market) -> Market:
        return market

    def flush(self) -> None:
        self.play(running=True)

    def has_told_all(self, window: Window) -> bool:
        return not self._playback.leaves_unfinished(window.market_id, window.start)


def span(tape: Tape, until: Instant | None) -> tuple[Instant, Instant]:
    first = min([tape.first, *(window.start for window in tape.windows or ())])
    if until is not None and until < first:
        raise UserError(
            f"--until is before the tape begins, at {format_time(first)}; give a later time"
        )
    return first, tape.last if until is None else min(until, tape.last)


async def replay(
    db: Database,
    tape: Tape,
    config: Config,
    roster: Roster,
    clock: VirtualClock,
    last: Instant,
    progress: Callable[[Instant], None] = lambda _: None,
) -> None:
    """From the clock's time through `last`. A database that holds the tape's start is continued."""
    playback, digest = Playback(tape), digest_of(tape)
    if reached := _reached(db, digest, last):
        clock.time = reached
        playback.advance(reached)
    # With one period for the whole tape, the draw opens only what the budget can finish.
    capped = replace(config.without_outside_search(), budget=replace(config.budget, days=_EVER))
    study.check(db, capped, clock.time, {crux.model for crux in tape.cruxes})
    models = _CappedModels(db, capped, roster, clock)
    study.seal(db, capped, clock.time)
    async with open_context(models) as ctx:
        meta.put(db, "tape", digest)
        source = TapeSource(ctx, playback)
        lifecycle = Lifecycle(ctx, source, rescore_every=7 * DAY)
        script = Script(ctx, tape)
        opening = script.tick if tape.windows is not None else Draw(ctx, source).tick
        service = Service([Loop("opening", opening), *lifecycle.loops()], ctx.jobs)
        stride = HOUR if _needs_every_hour(tape, config) else DAY
        follows_news = roster.judge("resolver") is not None
        while True:
            now = clock.time
            cues = (last, script.next_at(), playback.next_closure_at())
            source.play(running=now in cues or now % DAY == 0)
            await service.step()
            if refusal := models.budget.refusal:
                _stop_for_budget(db, now, refusal)
            if now == last:
                break
            meta.put(db, "clock", now)
            progress(now)
            stops = (
                last,
                now - now % stride + stride,
                script.next_at(),
                playback.next_closure_at(),
                lifecycle.next_stop(),
                playback.next_article_at() if follows_news else None,
            )
            await _honour_retry_after(db, now)
            clock.time = min(stop for stop in stops if stop is not None)
        rescore_unfinished(db, last)
        meta.put(db, "clock", last)
        progress(last)


def _stop_for_budget(db: Database, now: Instant, refusal: str) -> NoReturn:
    """The clock stays, so that no crux is missed and no window is void for want of money."""
    schedule.forget_failed_with(db, refusal)
    meta.put(db, "clock", now)
    rescore_unfinished(db, now)
    raise UserError(
        f"{refusal}, so the replay stopped at {format_time(now)}; "
        "raise it under [budget], and run the same command to go on"
    )


def _needs_every_hour(tape: Tape, config: Config) -> bool:
    """If not, all falls due at a midnight or a closure, and a day's bars can share one commit."""
    return bool(config.models or tape.windows or config.scoring.tail_hours * HOUR % DAY)


def _reached(db: Database, digest: str, last: Instant) -> Instant:
    if meta.get(db, "tape") not in (None, digest):
        raise UserError(
            f"{db.path} holds a replay of another tape, or of this one before it was changed; "
            "choose another file"
        )
    if meta.clock(db) > last:
        raise UserError(
            f"{db.path} has been played up to {format_time(meta.clock(db))} already; "
            "choose another file, or a later --until"
        )
    return meta.clock(db)


def digest_of(tape: Tape) -> str:
    """Of every row, or a corrected tape would be answered with the old one's scores."""
    encode = msgspec.msgpack.encode
    script = tape.windows and _as_first_hashed(tape.windows), _as_first_hashed(tape.cruxes)
    listed = {
        key: {"market": _as_first_hashed([each.market])[0], "volume_before": each.volume_before}
        for key, each in tape.markets.items()
    }
    digest = hashlib.sha256(encode((listed, *script)))
    for first in range(0, len(tape.readings), _ROWS_HASHED_AT_ONCE):
        digest.update(encode(tape.readings[first : first + _ROWS_HASHED_AT_ONCE]))
    for first in range(0, len(tape.news), _ROWS_HASHED_AT_ONCE):
        digest.update(encode(_as_first_hashed(tape.news[first : first + _ROWS_HASHED_AT_ONCE])))
    return digest.hexdigest()


def _as_first_hashed(rows: Sequence[msgspec.Struct]) -> list[dict[str, object]]:
    """Leave out later fields that are not in use, so that a release's replay can be continued."""
    fields = (msgspec.structs.asdict(row).items() for row in rows)
    return [{k: v for k, v in row if k not in _LATER or v != _LATER[k]} for row in fields]


async def _honour_retry_after(db: Database, now: Instant) -> None:
    """The clock is virtual, but a provider that asked for a short rest is real."""
    rests = [attempts.due_at - now for attempts in schedule.of_kinds(db, "model")]
    await asyncio.sleep(max((rest for rest in rests if rest <= _LONGEST_REAL_WAIT), default=0))
