"""The lifecycle's loops after the opening, in the order in which one instant's work must run."""

from cruxd.daemon.context import Context, MarketSource
from cruxd.daemon.forecasts.collection import ForecastCollection
from cruxd.daemon.lifecycle.generation import Generation
from cruxd.daemon.lifecycle.resolution import CruxResolution
from cruxd.daemon.lifecycle.settlement import Settlement
from cruxd.daemon.runtime.loops import Loop
from cruxd.state.records.times import HOUR, Instant


class Lifecycle:
    def __init__(self, ctx: Context, source: MarketSource, rescore_every: int = HOUR) -> None:
        """Nobody watches a replay's provisional scores hour by hour, so it may rescore less."""
        self.asking = Generation(ctx)
        self.forecasting = ForecastCollection(ctx)
        self.resolving = CruxResolution(ctx)
        self.settling = Settlement(ctx, source, rescore_every)
        self._ctx = ctx

    def loops(self) -> list[Loop]:
        return [
            Loop("asking", self.asking.tick),
            Loop("forecasting", self.forecasting.tick, 2),
            Loop("routing", self.resolving.follow_news, 2),
            Loop("closing", self.resolving.close_and_verify, 10),
            Loop("settling", self.settling.settle, 5),
            Loop("scoring", self.settling.rescore_stale, 2),
        ]

    def next_stop(self) -> Instant | None:
        """When a virtual clock must next stop, so that a model is asked in time."""
        times = self.asking.next_retry(), self.forecasting.next_stop()
        return min((time for time in times if time is not None), default=None)
