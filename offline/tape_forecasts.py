"""Stores the forecasts that a tape records."""

from collections.abc import Mapping

import structlog

from cruxd.daemon.context import Context
from cruxd.state import cruxes, forecasts, models, windows
from cruxd.state.forecasts import Sealed
from cruxd.state.records.times import Instant
from cruxd.streams.tapes.tape import TapeCrux, TapeForecast, TapeWindow

log = structlog.get_logger()


async def seal_forecasts(
    ctx: Context, recorded: TapeWindow, answers: Mapping[str, TapeCrux]
) -> None:
    """Call it once the window's cruxes, which `answers` gives by model, are sealed."""
    db, now = ctx.db, ctx.now()
    if ctx.config.forecasters():  # a window has one plan of forecasts
        log.warning("tape_doubtful", error="the tape's forecasts give way to those of [forecasts]")
        return
    window = windows.find(db, recorded.market_id, recorded.start)
    if window is None:  # a study left it out
        return
    crux_ids = {crux.model: crux.id for crux in cruxes.of_window(db, window.id) if crux.sample == 1}
    model_ids = {name: entry.model_id for name, entry in models.registered(db).items()}
    with db.transaction():
        for each in recorded.forecasts:
            if (name := each.forecaster) not in model_ids:
                identity = models.Identity(name, "recorded", name)
                model_ids[name] = models.register(db, identity, (), None, now)
            told = answers[each.generator] if each.generator else None
            crux_id = crux_ids[told.model] if told else None
            sealed = _sealed(each, told, window.start)
            forecasts.record(db, window.id, model_ids[name], crux_id, sealed, now)


def _sealed(forecast: TapeForecast, told: TapeCrux | None, at: Instant) -> Sealed:
    chance = forecast.probability
    if told is None:
        reason = "the tape gives no probability" if chance is None else None
        return Sealed(sealed_at=at, probability=chance, reason=reason)
    return Sealed(
        sealed_at=told.sealed_at,
        if_yes=chance if told.resolution == "Yes" else None,
        if_no=chance if told.resolution == "No" else None,
        reason="it was told the crux's verdict",
    )
