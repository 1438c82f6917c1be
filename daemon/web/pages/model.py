"""The registered models, and each one's record."""

from collections import Counter, defaultdict
from typing import get_args

from cruxd.daemon.web import records
from cruxd.daemon.web.page import Address, Data, Page, Refusal, Visit
from cruxd.daemon.web.pages.scoreboard import boards
from cruxd.state import browse, models
from cruxd.state.browse import Order, Search
from cruxd.state.models import Registration
from cruxd.state.records.benchmark import CruxStatus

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

    def own(rows: list[Data]) -> Data | None:
        return next((row for row in rows if row["model"] == name), None)

    return {
        **_identity(registered[model_id]),
        "boards": [
            {
                "board": board["board"],
                "ranked": own(board["models"]),
                "provisional": provisional,
                "best": listed("best", board["board"]),
                "worst": listed("worst", board["board"]),
            }
            for board in boards(visit)
            if (provisional := own(board["provisional"]))
        ],
        "coverage": dict.fromkeys((*get_args(CruxStatus), "void"), 0)
        | browse.coverage(db, model_id),
        "unscored": [records.crux(row) for row in browse.unscored(db, model_id, _UNSCORED_LISTED)],
        "costs": _costs(visit, name),
        "_upcoming": listed("next"),
    }


def _costs(visit: Visit, name: str) -> list[Data]:
    """A screener makes a million calls a year. Old ones are settled, so their sums are kept."""
    db = visit.db
    last = browse.last_call(db)
    settled = max(last // _RECENT_CALLS - 1, 0) * _RECENT_CALLS
    old = visit.memo.get(f"costs {name}", settled, lambda: browse.costs(db, name, 0, settled))
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for row in old + browse.costs(db, name, settled, last):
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
)
