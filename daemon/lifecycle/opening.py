"""Opens a window: its frozen text and brief, a row for each generator, and what it reserves."""

from collections.abc import Sequence

import msgspec
import structlog

from cruxd.daemon.context import Context
from cruxd.results.window_scores import rescore
from cruxd.state import cruxes, spending, windows
from cruxd.state.models import Registration
from cruxd.state.records.benchmark import Alternative, Board, Window
from cruxd.state.records.rules import ScoringSettings
from cruxd.state.records.times import Instant, format_time
from cruxd.state.records.world import Article, Market

log = structlog.get_logger()


def open_window(
    ctx: Context,
    market: Market,
    start: Instant,
    end: Instant,
    relevant: Sequence[Article],
    scoring: ScoringSettings,
    alternatives: tuple[Alternative, ...] = (),
) -> Window:
    db, now = ctx.db, ctx.now()
    brief = relevant[: ctx.config.windows.brief_articles]
    window = Window(
        market_id=market.id,
        start=start,
        end=end,
        question=market.question,
        description=market.description,
        planned_end=market.end,
        event_id=market.event_id,
        settings=msgspec.structs.asdict(scoring),
        alternatives=alternatives,
    )
    with db.transaction():
        window = windows.add(db, window, brief, now)
        for generator in ctx.roster.generators.values():
            if board := _board(window, generator):
                cruxes.add(db, window.id, generator.model_id, board)
        spending.reserve(db, window.id, ctx.budget.estimate().for_cruxes)
        for add_rows in ctx.at_opening:
            add_rows(ctx, window)
        rescore(db, window, now)
    log.info(
        "window_opened",
        market=market.id,
        window=window.id,
        question=market.question,
        end=format_time(end),
        brief=len(brief),
    )
    return window


def _board(window: Window, generator: Registration) -> Board | None:
    """Entrants may use tools, so they never share a board with the models that may not."""
    if generator.identity.provider == "http":
        return None if window.alternatives else "open"
    return "categorical" if window.alternatives else "closed"
