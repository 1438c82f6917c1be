"""The registered models, and each one's record."""

from collections import Counter, defaultdict
from functools import partial
from typing import get_args

from cruxd.daemon.web import records
from cruxd.daemon.web.page import Address, Data, Page, Refusal, Visit
from cruxd.daemon.web.pages.scoreboard import rankings
from cruxd.state import browse, models
from cruxd.state.browse import Order, Search
from cruxd.state.models import Registration
from cruxd.state.records.benchmark import Board, CruxStatus

_LISTED = 5
_UNSCORED_LISTED = 10
_RECENT_CALLS = 10_000


def _identity(registration: Registration) -> Data:
    identity = registration.identity
    return {
        "id": registration.model_id,
        "name": identity.name,
        "provider": identity.provider,
        "model": records.model_label(identity.model),
        "max_tokens": identity.max_tokens,
        "reasoning": identity.reasoning,
        "roles": registration.roles,
    }


def _list(visit: Visit) -> Data:
    return {"models": [_identity(each) for each in models.registered(visit.db).values()]}


def _load(visit: Visit) -> Data:
    db, model_id = visit.db, visit.address.id
    registered = {each.model_id: each for each in models.registered(db).values()}
    if model_id not in registered:
        raise Refusal(404, f"There is no model {model_id}.")
    name = registered[model_id].identity.name

    def listed(order: Order, board: str | None = None) -> list[Data]:
        search = Search(model=name, board=board, order=order, limit=_LISTED)
        return [records.crux(row) for row in browse.find_cruxes(db, search)[1]]

    def ranked(board: Board) -> Data | None:
        return next((row for row in rankings(visit)[board]["models"] if row["model"] == name), None)

    live = {row["board"]: row for row in browse.provisional(db, name)}
    return {
        **_identity(registered[model_id]),
        "boards": [
            {
                "board": board,
                "ranked": ranked(board),
                "provisional": records.provisional(live[board], model_id),
                "best": listed("best", board),
                "worst": listed("worst", board),
            }
            for board in get_args(Board)
            if board in live
        ],
        "coverage": dict.fromkeys((*get_args(CruxStatus), "void"), 0)
        | browse.coverage(db, model_id),
        "unscored": [records.crux(row) for row in browse.unscored(db, model_id, _UNSCORED_LISTED)],
        "costs": _costs(visit, name),
        "_upcoming": listed("next"),
    }


def _old_costs(visit: Visit) -> tuple[int, dict[str, browse.Rows]]:
    """A screener makes a million calls a year. Old ones are settled, so their sums are kept."""
    db = visit.db
    settled = max(browse.last_call(db) // _RECENT_CALLS - 1, 0) * _RECENT_CALLS
    return settled, {
        name: visit.memo.get(f"costs {name}", settled, partial(browse.costs, db, name, 0, settled))
        for name in browse.model_ids(db)
    }


def _costs(visit: Visit, name: str) -> list[Data]:
    settled, old = _old_costs(visit)
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for row in old[name] + browse.costs(visit.db, name, settled, browse.last_call(visit.db)):
        totals[row["purpose"]].update({key: n for key, n in row.items() if key != "purpose"})
    return [{"purpose": purpose, **figures} for purpose, figures in totals.items()]


LIST = Page("models", "models.html", _list, "Models", api="models")
PAGE = Page(
    "models/{id}",
    "model.html",
    _load,
    "Models",
    api="models/{id}",
    addresses=lambda db: map(Address, browse.model_ids(db).values()),
    prepare=_old_costs,
)
