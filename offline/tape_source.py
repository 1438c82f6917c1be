"""A tape as the source of markets, prices and news."""

from cruxd.daemon.context import Context
from cruxd.state import articles, markets, prices
from cruxd.state.records.benchmark import Window
from cruxd.state.records.world import Market
from cruxd.streams.tapes.playback import Playback


class TapeSource:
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
            articles.add(db, happened.articles)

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
