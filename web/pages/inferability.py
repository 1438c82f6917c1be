"""Whether the news could have told the answers."""

from cruxd.results.analysis import inferability_figures
from cruxd.state import analysis, freshness, inferability
from cruxd.state.database import Database
from cruxd.web import public_fields
from cruxd.web.page import Data, Page, PageRequest

_LISTED = 50
_PUBLIC = ("kind", "market_id", "crux_id", "question", "outcome", "status", "max_cil", "articles")


def _load(request: PageRequest) -> Data:
    stamp = freshness.results(request.db)
    return request.memo.get("inferability", stamp, lambda: _gather(request.db))


def _gather(db: Database) -> Data:
    results, articles = inferability.results(db), inferability.scored_articles(db)
    boards = {board: inferability.split_board(db, board) for board in analysis.boards_in_use(db)}
    return {
        "models": sorted({row["model"] for row in results}),
        "mixed_methods": inferability_figures.mixed_methods(results),
        "counts": {
            status: sum(row["status"] == status for row in results)
            for status in inferability_figures.STATUSES
        },
        "tests": inferability_figures.validity(inferability.forecast_pairs(db)),
        "statistics": list(inferability_figures.statistics(results, articles)),
        "boards": {board: rows for board, rows in boards.items() if rows},
        "questions": [_question(db, row) for row in results[::-1][:_LISTED]],
        "_gains": (inferability_figures.LARGE_GAIN, inferability_figures.SMALL_GAIN),
    }


def _question(db: Database, row: Data) -> Data:
    best = None if row["max_cil"] is None else inferability.best_article(db, row["assessment_id"])
    return {name: row[name] for name in _PUBLIC} | {
        "top_article": best and public_fields.article(best)
    }


PAGE = Page("inferability", "inferability.html", _load, "Inferability")
