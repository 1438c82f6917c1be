"""The front page: each board's ranking, the provisional scores, and what is about to happen."""

from collections import defaultdict
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import get_args

from msgspec.structs import asdict

from cruxd.results import status
from cruxd.results.board import analyse, in_rank_order
from cruxd.results.caveats import caveats
from cruxd.results.headline import headline
from cruxd.results.study_progress import progress
from cruxd.state import articles, freshness, scores, site_details, site_queries, windows
from cruxd.state.analysis import baseline_means
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board
from cruxd.state.records.rules import WINDOW_DAYS, ScoringSettings
from cruxd.state.records.times import DAY, HOUR
from cruxd.state.site_queries import Search
from cruxd.web import public_fields
from cruxd.web.page import Data, PageRequest, SitePage, Summary, dated, moment, pick
from cruxd.web.pages import window

_LISTED = 6


def _boards(request: PageRequest) -> list[Data]:
    """The paper's board, then any other that has a crux."""
    db = request.db
    ids = site_queries.model_ids(db)
    provisional = defaultdict(list)
    for row in live_scores(request):
        provisional[row["board"]].append(public_fields.provisional(row, ids[row["model"]]))
    ranked = request.summarised["_rankings"]
    return [
        {
            "board": board,
            **ranked[board],
            "provisional": sorted(provisional[board], key=itemgetter("model")),
        }
        for board in get_args(Board)
        if board == "closed" or provisional[board]
    ]


def live_scores(request: PageRequest) -> site_queries.Rows:
    db = request.db
    return request.memo.get(
        "provisional", freshness.results(db), partial(site_queries.provisional, db)
    )


def _ranked(db: Database, board: Board) -> Data:
    ids = site_queries.model_ids(db)
    if not scores.standings(db, board):
        empty: Data = {"models": [], "pairs": [], "share_pairs": [], "caveats": []}
        return empty | {"headline": None, "history": _history([])}
    analysis, flagged = analyse(db, board), site_details.flagged(db, board)
    places = {row.model: place for place, row in enumerate(in_rank_order(analysis.models), 1)}
    return {
        "models": [
            asdict(row)
            | {"model_id": ids[row.model], "place": places[row.model]}
            | {"flagged": flagged.get(row.model, 0)}
            for row in analysis.models
        ],
        "pairs": [asdict(pair) for pair in analysis.pairs],
        "share_pairs": [asdict(pair) for pair in analysis.share_pairs],
        "caveats": caveats(db, board),
        "headline": headline(analysis),
        "history": _history(site_queries.daily_totals(db, board)),
    }


def _history(totals: site_queries.Rows) -> Data:
    """Each model's mean score so far, and the random baseline's, after each day's windows."""
    names = sorted({row["model"] for row in totals})
    sums: dict[str, float] = defaultdict(float)
    counts: dict[str, int] = defaultdict(int)
    means: dict[str, list[float | None]] = {name: [] for name in names}
    days, random, random_sum = [], [], 0.0
    for day, rows in groupby(totals, itemgetter("day")):
        for row in rows:
            sums[row["model"]] += row["kl"]
            counts[row["model"]] += row["n"]
            random_sum += row["random_kl"]
        days.append(moment(day))
        random.append(random_sum / sum(counts.values()))
        for name in names:
            means[name].append(sums[name] / counts[name] if counts[name] else None)
    return {"days": days, "voi_kl": means, "random_kl": random}


def _example(db: Database) -> Data | None:
    if not (found := site_details.example(db)):
        return None
    shown = window.describe(db, found[0])
    crux = next(crux for crux in shown["cruxes"] if crux["id"] == found[1])
    return {"window": shown, "crux": crux, "among": site_details.EXAMPLE_WINDOWS}


def _study(db: Database) -> Data:
    """Of an amendment only the settings' names are public, since a value may be an address."""
    if not (study := progress(db)):
        return {"study": None}
    amendments = [
        dated(pick(each, "at", "seen")) | {"settings": list(each.changes)}
        for each in study.amendments
    ]
    return {
        "study": study.as_data()
        | {"sealed_at": moment(study.seal.at), "due_at": moment(study.due_at)}
        | {"ended_at": moment(study.end.at if study.end else None), "amendments": amendments}
        | {"last_day": study.terms.last_day}
    }


def _load(request: PageRequest) -> Data:
    db = request.db
    found = _boards(request)
    ranked = any(board["models"] for board in found)
    waiting = None if ranked else status.gather(db)
    first_due = moment(waiting.first_ranked_at) if waiting else None
    upcoming = site_queries.find_cruxes(db, Search(order="next", limit=_LISTED))
    opened = site_queries.find_windows(db, Search(limit=_LISTED))[1]
    headlines = [] if ranked else articles.get(db, site_queries.latest_article_ids(db, _LISTED))
    return {
        "windows": windows.counts(db),
        "void": windows.void_counts(db),
        "first_results_at": first_due,
        "boards": found,
        "_example": request.memo.get("example", freshness.results(db), partial(_example, db)),
        "_waiting": waiting,
        "_earliest": moment(ScoringSettings().final_at(request.now + WINDOW_DAYS * DAY)),
        "_baselines": baseline_means(db, "closed") if waiting else None,
        "_open_cruxes": upcoming[0],
        "_upcoming": [public_fields.crux(row) for row in upcoming[1]],
        "_resolved": [public_fields.crux(row) for row in site_queries.latest_resolved(db, _LISTED)],
        "_opened": [dated(row) for row in opened],
        "_headlines": [public_fields.article(article) for article in headlines],
    }


RANKINGS = Summary(
    lambda db, now: freshness.final_results(db),
    lambda db: {"_rankings": {board: _ranked(db, board) for board in get_args(Board)}},
)
PAGE = SitePage(
    "",
    "scoreboard.html",
    _load,
    "Scoreboard",
    api="scoreboard",
    topics=("results", "health"),
    summaries=(
        RANKINGS,
        Summary(lambda db, now: (freshness.results(db), now // HOUR), _study, may_lag=True),
    ),
)
