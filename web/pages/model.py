"""The registered models, and each one's record."""

from collections import Counter, defaultdict
from functools import partial
from typing import get_args

from cruxd.state import freshness, models, site_details, site_queries
from cruxd.state.database import Database
from cruxd.state.models import Registration
from cruxd.state.records.benchmark import Board, CruxStatus
from cruxd.state.site_queries import Order, Search
from cruxd.web import public_fields
from cruxd.web.page import Address, Data, PageError, PageRequest, SitePage, Summary, pick
from cruxd.web.pages.scoreboard import RANKINGS, live_scores

_LISTED = 5
_UNSCORED_LISTED = 10
_RECENT_CALLS = 10_000


def _identity(registration: Registration) -> Data:
    identity = registration.identity
    return {
        "id": registration.model_id,
        **pick(identity, "name", "provider"),
        "model": public_fields.model_label(identity.model),
        **pick(identity, "max_tokens", "reasoning"),
        "roles": registration.roles,
    }


def _list(request: PageRequest) -> Data:
    ranked: dict[str, Data] = {}
    for board, ranking in request.summarised["_rankings"].items():
        for row in ranking["models"]:
            ranked.setdefault(row["model"], row | {"board": board})
    return {
        "models": [
            _identity(each) | {"ranked": ranked.get(each.identity.name)}
            for each in models.registered(request.db).values()
        ]
    }


def _load(request: PageRequest) -> Data:
    db, model_id = request.db, request.address.id
    registered = {each.model_id: each for each in models.registered(db).values()}
    if model_id not in registered:
        raise PageError(404, f"There is no model {model_id}.")
    name = registered[model_id].identity.name

    def listed(order: Order, board: str | None = None, status: str | None = None) -> list[Data]:
        search = Search(model=name, board=board, status=status, order=order, limit=_LISTED)
        return [public_fields.crux(row) for row in site_queries.find_cruxes(db, search)[1]]

    def extremes(order: Order, board: Board) -> list[Data]:
        stamp = freshness.final_results(db)
        return request.memo.get(f"{order} {board} {name}", stamp, partial(listed, order, board))

    def ranked(board: Board) -> Data | None:
        rows = request.summarised["_rankings"][board]["models"]
        return next((row for row in rows if row["model"] == name), None)

    live = {row["board"]: row for row in live_scores(request) if row["model"] == name}
    return {
        **_identity(registered[model_id]),
        "boards": [
            {
                "board": board,
                "ranked": ranked(board),
                "provisional": public_fields.provisional(live[board], model_id),
                "best": extremes("best", board),
                "worst": extremes("worst", board),
            }
            for board in get_args(Board)
            if board in live
        ],
        "coverage": dict.fromkeys((*get_args(CruxStatus), "void"), 0)
        | site_queries.coverage(db, model_id),
        "unscored": [
            public_fields.crux(row) for row in site_queries.unscored(db, model_id, _UNSCORED_LISTED)
        ],
        "costs": _costs(request, name),
        "flags": site_details.flags(db, model_id),
        "_resolved": listed("newest", status="resolved"),
        "_upcoming": listed("next"),
    }


def _last_old_call(db: Database) -> int:
    return max(site_queries.last_call(db) // _RECENT_CALLS - 1, 0) * _RECENT_CALLS


def _old_costs(db: Database) -> Data:
    """Sum the older calls only now and then, since a screener makes a million a year."""
    last, names = _last_old_call(db), site_queries.model_ids(db)
    return {"_old_costs": {name: site_queries.costs(db, name, 0, last) for name in names}}


def _costs(request: PageRequest, name: str) -> list[Data]:
    db, old = request.db, request.summarised["_old_costs"]
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    recent = site_queries.costs(db, name, _last_old_call(db), site_queries.last_call(db))
    for row in old[name] + recent:
        totals[row["purpose"]].update({key: n for key, n in row.items() if key != "purpose"})
    return [{"purpose": purpose, **figures} for purpose, figures in totals.items()]


LIST = SitePage("models", "models.html", _list, "Models", api="models", summaries=(RANKINGS,))
PAGE = SitePage(
    "models/{id}",
    "model.html",
    _load,
    "Models",
    api="models/{id}",
    addresses=lambda db: map(Address, site_queries.model_ids(db).values()),
    summaries=(
        RANKINGS,
        Summary(lambda db, now: (_last_old_call(db), site_queries.model_ids(db)), _old_costs),
    ),
)
