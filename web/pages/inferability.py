"""Whether the news could have told the answers."""

import json

from cruxd.results.analysis import inferability_figures
from cruxd.state import analysis, freshness, inferability, site_queries
from cruxd.state.database import Database
from cruxd.web import public_fields
from cruxd.web.listing import Listing
from cruxd.web.page import Data, PageRequest, SitePage, Summary

_QUESTIONS = Listing(
    site_queries.find_assessed, inferability_figures.STATUSES, {"newest": "Newest", "id": "Oldest"}
)


def _load(request: PageRequest) -> Data:
    paging, rows = _QUESTIONS.load(request)
    return paging | {"questions": [_question(request.db, row) for row in rows]}


def _question(db: Database, row: Data) -> Data:
    best = None if row["max_cil"] is None else inferability.best_article(db, row["id"])
    return row | {"top_article": best and public_fields.article(best)}


def _gather(db: Database) -> Data:
    results, articles = inferability.results(db), inferability.scored_articles(db)
    boards = {board: inferability.split_board(db, board) for board in analysis.boards_in_use(db)}
    return {
        "models": sorted({row["model"] for row in results}),
        "thresholds": sorted({json.loads(row["method"])["threshold"] for row in results}),
        "mixed_methods": inferability_figures.mixed_methods(results),
        "counts": {
            status: sum(row["status"] == status for row in results)
            for status in inferability_figures.STATUSES
        },
        "tests": inferability_figures.validity(inferability.forecast_pairs(db)),
        "statistics": list(inferability_figures.statistics(results, articles)),
        "boards": {board: rows for board, rows in boards.items() if rows},
        "_gains": (inferability_figures.LARGE_GAIN, inferability_figures.SMALL_GAIN),
    }


PAGE = SitePage(
    "inferability",
    "inferability.html",
    _load,
    "Inferability",
    api="inferability",
    parameters=("q", "status", "order", "after", "page"),
    addresses=_QUESTIONS.addresses,
    summaries=(Summary(lambda db, now: freshness.assessments(db), _gather, may_lag=True),),
)
