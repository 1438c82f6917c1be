"""Adds made-up forecasts, outcomes and assessments to a year built by year_database.py.

python -m benchmarks.year_forecasts year.db
"""

import sys
from pathlib import Path
from random import Random

from msgspec.structs import replace

from cruxd.daemon.config.forecasts import ForecastSettings
from cruxd.daemon.config.inferability import Method
from cruxd.state import cruxes, forecasts, inferability, markets, meta, site_queries, windows
from cruxd.state.database import Database, to_json
from cruxd.state.files import open_for_writing
from cruxd.state.inferability import AssessmentResult, KeptArticle
from cruxd.state.records.benchmark import Window
from cruxd.state.records.times import MINUTE
from cruxd.state.spending import Cost

FORECASTERS = (1, 2)  # the first two generators


def add(db: Database) -> None:
    """Each window is forecast in every mode, and each market that has ended is assessed."""
    random, now = Random(0), meta.clock(db)
    with db.transaction():
        for window_id in site_queries.window_ids(db):
            window = windows.get(db, window_id)
            _forecast(db, window, random)
            (market,) = markets.get(db, [window.market_id])
            if market.end and market.end < now and not market.outcome:
                ended = {"closed_at": market.end, "outcome": random.choice(("Yes", "No"))}
                markets.save(db, [replace(market, tradable=False, **ended)], now)
                _assess(db, window, random)


def _forecast(db: Database, window: Window, random: Random) -> None:
    settings, at = ForecastSettings(), window.start + MINUTE
    rounds = settings.rounds(window.start, window.end)
    forecasts.plan(db, window.id, FORECASTERS, settings, rounds, Cost(0, 0), at)
    for crux in cruxes.of_window(db, window.id):
        if crux.sealed_at:
            forecasts.plan_for_crux(db, crux.id)
    for task in forecasts.due(db, at):
        sealed = forecasts.Sealed(sealed_at=at, probability=random.random())
        if task.crux_id:
            branches = {"if_yes": random.random(), "if_no": random.random()}
            sealed = replace(sealed, **branches, predicted_voi=random.random() / 10)
        forecasts.seal(db, task, sealed, at)


def _assess(db: Database, window: Window, random: Random) -> None:
    method, now = Method(model="stand-in-1", reader="stand-in-1"), meta.clock(db)
    asked = inferability.subject(db, "market", window.market_id)
    assert asked
    cutoff = method.cutoff(asked.resolved_at)
    number = inferability.add(db, asked, cutoff, to_json(method), now, automatic=True)
    news = random.choices(windows.brief(db, window.id), k=method.articles)
    cils = [random.uniform(-0.5, 0.73) for _ in news]
    result = AssessmentResult(
        status="L1" if max(cils) > method.threshold else "L2",
        evidence=[
            KeptArticle(article=article, relevance=5, cil=cil)
            for article, cil in zip(news, cils, strict=True)
        ],
        forecasts=[(random.random(), random.random()) for _ in range(method.forecasts)],
    )
    inferability.finish(db, number, result, now)


if __name__ == "__main__":
    with open_for_writing(Path(sys.argv[1])) as database:
        add(database)
