"""Builds a tape from Polymarket's past."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, to_builtins

from cruxd.daemon.config.settings import Config
from cruxd.offline.history_draw import PastDraw
from cruxd.offline.history_source import AnswerCache, PastSource, dated_searches
from cruxd.results.output.atomic_path import new_output
from cruxd.results.output.wording import counted
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY, HOUR, Instant, Now, floor_day, format_day, format_time
from cruxd.streams.http import Http
from cruxd.streams.tapes import writer

_HOURS_ASSURED = 90 * DAY
_INDEXING = 2 * HOUR  # for a window's last hour to end, and its trades to be listed
_LEAKS = (
    "Briefs rest on publishers' and search services' dates, which can be wrong, and on texts as "
    "they read today. So later news can leak into a brief, or into a market's edited rules."
)
_HINDSIGHT = "Markets were chosen with the paper's hindsight, so scores are on another scale."


class TapeManifest(Struct, frozen=True, kw_only=True):
    """The tape's manifest."""

    source: str = "Polymarket's past"
    fetched_at: str
    first_day: str
    last_day: str
    hindsight: bool
    searches: list[str]
    windows: int
    void: dict[str, int]
    blind_hours: int
    tried: dict[str, int]
    notes: list[str]


def last_day(config: Config, now: Instant) -> Instant:
    """The last day on which a window can have opened and be final by now."""
    return floor_day(now - _INDEXING - config.scoring.final_at(config.windows.days * DAY))


def check_dates(config: Config, since: Instant, until: Instant, now: Instant) -> None:
    if since % DAY or until % DAY:
        raise UserError("windows open at midnight UTC; give --from and --to as days, with no time")
    if until <= since:
        raise UserError("--to is not after --from; give a --to that is later")
    if since > (latest := last_day(config, now)):
        raise UserError(
            f"no window that opened on {format_day(since)} is final yet; "
            f"give a --from of {format_day(latest)} or earlier"
        )
    if min(until, latest) - since > 366 * DAY:
        raise UserError("--from and --to are over a year apart; check their years, or split them")


async def build(
    out: Path,
    config: Config,
    since: Instant,
    until: Instant,
    now: Now,
    *,
    hindsight: bool = False,
    progress: Callable[[Instant], None] = lambda _: None,
) -> TapeManifest:
    """Write the tape whole or not at all. What was fetched waits beside it until then."""
    answers = AnswerCache(out)

    async def clock() -> Instant:
        return now()

    with new_output(out, folder=True) as draft:
        began = await answers.get(("began", since, until), Instant, clock)
        end = min(until, last_day(config, began) + DAY)
        async with Http(now, contact=config.news.contact) as http:
            source = PastSource(http, config, answers, now, since, end)
            draw = PastDraw(source, config, hindsight=hindsight)
            async for day in draw.days(since, end):
                progress(day + DAY)
            markets, readings = await draw.recorded()
        void = Counter(str(each.void_reason) for each in draw.windows if each.void_reason)
        notes = [_LEAKS, *[_HINDSIGHT] * hindsight]
        if end < until:
            notes.append(f"A window from {format_day(end)} on is not final yet, so none opens.")
        if unreachable := draw.results["unreachable"]:
            passed_over = f"A failed request kept a market out {counted(unreachable, 'time')}"
            notes.append(f"{passed_over}. The last failure was: {draw.last_failure}")
        coarse = ""
        if config.scoring.first_hour(since) < (assured := began - _HOURS_ASSURED):
            coarse = f"Polymarket assures hourly prices only since {format_day(assured)}"
            notes.append(f"{coarse}. A window with coarser ones is void for price_gap.")
        if void.total() == len(draw.windows):
            found = ", ".join(f"{name} {n:,}" for name, n in (draw.results + void).most_common())
            if not coarse and found.startswith("no_price"):
                coarse = "Polymarket gave no hourly price for those days"
            cause = "; ".join(filter(None, (found or "no market was eligible", coarse)))
            raise UserError(f"no window can be scored ({cause}); change the dates or [windows]")
        summary = TapeManifest(
            fetched_at=format_time(began),
            first_day=format_day(since),
            last_day=format_day(end - DAY),
            hindsight=hindsight,
            searches=[table.title for table in dated_searches(config)],
            windows=len(draw.windows),
            void=dict(void),
            blind_hours=sum(reading.gap == "blind" for reading in readings),
            tried=dict(draw.results.most_common()),
            notes=notes,
        )
        writer.write_markets(draft, markets)
        writer.write_prices(draft, readings)
        writer.write_windows(draft, draw.windows)
        (draft / "manifest.json").write_text(json.dumps(to_builtins(summary), indent=2) + "\n")
    answers.discard()
    return summary
