"""What the analysis of forecasts reads. It goes through the views, where the rules are stated."""

from msgspec import Struct

from cruxd.state import freshness, ledger
from cruxd.state.database import Database, Row
from cruxd.state.records.benchmark import Resolution
from cruxd.state.records.forecasts import NewsMode
from cruxd.state.records.times import HOUR, Instant

_QUICK_TO_READ = 5_000  # forecasts; a year's take seconds
_EVENT = "coalesce('event ' || nullif(event_id, ''), 'market ' || market_id)"


class Scored(Struct, frozen=True, gc=False):
    """A forecast of a market that has resolved, and that had a price at the time."""

    forecaster: str
    mode: NewsMode
    day: int
    window_id: int
    event: str
    probability: float
    market_price: float
    happened: bool


class CruxForecast(Struct, frozen=True, gc=False):
    """One forecaster on one crux. The figures are those of the view `crux_forecasts`."""

    generator: str
    forecaster: str
    crux_id: int
    sample: int
    window_id: int
    event: str
    final: bool
    flagged: bool
    used: bool  # a branch came true, so the baseline does not stand in
    resolution: Resolution | None
    p_crux: float | None
    incoherence: float | None
    predicted_voi: float | None
    kl: float
    baseline: float | None
    informed: float | None
    gain: float | None
    happened: bool


def scored(db: Database) -> list[Scored]:
    rows = db.rows(
        f"""SELECT forecaster, forecast_mode, day, window_id, {_EVENT}, probability, market_price,
            outcome = 'Yes'
        FROM forecast_scores
        WHERE forecast_mode != 'crux' AND market_brier IS NOT NULL ORDER BY window_id"""
    )
    return [Scored(*row) for row in rows]


def of_cruxes(db: Database) -> list[CruxForecast]:
    rows = db.rows(
        f"""SELECT generator, forecaster, crux_id, (SELECT sample FROM cruxes WHERE id = crux_id),
            window_id, {_EVENT}, window_status = 'final', flagged,
            status IS 'scored', resolution, p_crux, incoherence, predicted_voi, coalesce(kl, 0),
            baseline, informed, gain, outcome IS 'Yes'
        FROM crux_forecasts WHERE window_status IN ('final', 'void') ORDER BY crux_id, forecaster"""
    )
    return [CruxForecast(*row) for row in rows]


def counts(db: Database) -> list[Row]:
    """By forecaster, mode and status, with the totals of steps and of the thought in them."""
    return db.rows(
        """SELECT forecaster, forecast_mode, status, count(*) AS n, sum(steps) AS steps,
            count(steps) AS stepped, total(steps * thought_characters) AS thought
        FROM forecast_scores GROUP BY 1, 2, 3"""
    )


def voi_by_generator(db: Database) -> dict[str, float]:
    return dict(map(tuple, db.rows("SELECT model, voi_kl FROM scoreboard WHERE n > 0")))


def stamp(db: Database, now: Instant) -> object:
    """Changes with any score. In a long run, new forecasts and verdicts show only by the hour."""
    if (db.value("SELECT max(id) FROM forecasts") or 0) < _QUICK_TO_READ:
        return ledger.head(db)
    facts = "SELECT (SELECT max(id) FROM closures), (SELECT max(id) FROM window_changes)"
    return tuple(db.rows(facts)[0]), freshness.final_results(db), now // HOUR
