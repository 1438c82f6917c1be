"""One window: its prices, its brief, and each model's crux with the verdict and the evidence."""

from collections.abc import Iterator
from statistics import fmean
from typing import get_args

from msgspec.structs import asdict

from cruxd.results.window_scores import WindowPrices
from cruxd.state import cruxes, meta, prices, scores, site_queries, windows
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board, Window
from cruxd.state.records.times import Instant
from cruxd.web import public_fields
from cruxd.web.page import Address, Data, PageError, PageRequest, SitePage, dated, moment, pick
from cruxd.web.pages import evidence

_BOARDS = get_args(Board)


def _load(request: PageRequest) -> Data:
    if not site_queries.has_window(request.db, request.address.id):
        raise PageError(404, f"There is no window {request.address.id}.")
    return describe(request.db, request.address.id)


def describe(db: Database, window_id: int) -> Data:
    window = windows.get(db, window_id)
    rules = window.rules
    scored_at = scores.scored_at(db, window.id)
    running = window.status in ("open", "settling")
    until = max(meta.clock(db), scored_at) if running else scored_at
    answers = _cruxes(db, window, scored_at)
    data = dated(
        {
            **pick(window, "id", "market_id", "question", "description"),
            "kind": "categorical" if window.alternatives else "binary",
            **pick(window, "start", "end"),
            "final_at": rules.final_at(window.end),
            **pick(window, "planned_end", "status", "void_reason"),
            **asdict(scores.baselines(db, window.id)),
            "scored_at": scored_at,
            "average_hours": rules.average_hours,
            "prices": list(_prices(db, window, until, running)),
            "brief": [public_fields.article(article) for article in windows.brief(db, window.id)],
            "cruxes": answers,
            "model_scores": list(_model_scores(answers)),
        }
    )
    chart = {name: data[name] for name in ("prices", "start", "end")} | {
        "from": moment(rules.first_hour(window.start)),
        "until": data["final_at"],
        "oracle": data["oracle_pivot"],
        "averageHours": rules.average_hours,
    }
    return data | {"_chart": chart}


def _prices(db: Database, window: Window, until: Instant, running: bool) -> Iterator[Data]:
    """A series for each of the window's markets."""
    held = WindowPrices(db, window, until)
    outcomes = held.joint.outcomes if held.joint else [held.beliefs]
    labels = {each.market_id: each.label for each in window.alternatives}
    for market_id, series, beliefs in zip(
        window.market_ids, held.all_series, outcomes, strict=True
    ):
        quote = prices.quote(db, market_id) if running else None
        yield {
            "market_id": market_id,
            "label": labels.get(market_id, "Yes"),
            "first_hour": moment(series.first_hour),
            "price": series.prices,
            "trusted": beliefs.trusted.round(6).tolist(),
            "volume": [round(volume, 2) for volume in series.volumes],
            "blind": [index for index, blind in enumerate(series.blind) if blind],
            "quote": quote and dated(pick(quote, "price", "observed_at")),
        }


def _cruxes(db: Database, window: Window, scored_at: Instant) -> list[Data]:
    """By board, and the best first within one."""
    stored = {crux.id: crux for crux in cruxes.of_window(db, window.id)}
    rows = site_queries.cruxes(db, list(stored))
    rows.sort(key=lambda row: (_BOARDS.index(row["board"]), row["kl"] is None, -(row["kl"] or 0)))
    scored = WindowPrices(db, window, scored_at) if window.alternatives else None
    return [
        public_fields.crux(row)
        | {
            "resolution_criteria": stored[row["id"]].criteria,
            "background": stored[row["id"]].background,
            "rationale": stored[row["id"]].rationale,
            "outcomes": _outcomes(scored, row["pivot"]) if scored and row["pivot"] else [],
            **evidence.of_crux(db, stored[row["id"]]),
        }
        for row in rows
    ]


def _model_scores(answers: list[Data]) -> Iterator[Data]:
    """Each model's mean over its samples. As on the boards, an open one counts 0 so far."""
    for model in dict.fromkeys(crux["model"] for crux in answers):
        own = [crux for crux in answers if crux["model"] == model]
        kls = [crux["kl"] for crux in own if crux["status"] != "missed"]
        kl = fmean(each or 0 for each in kls) if set(kls) - {None} else None
        yield {"model": model, "samples": len(own), "kl": kl}


def _outcomes(scored: WindowPrices, pivot: Instant) -> list[Data]:
    """What a categorical crux has in place of one prior and one posterior."""
    means = scored.joint and scored.joint.distributions(scored.series.index(pivot), scored.quotes)
    if not means:
        return []
    return [
        {"label": each.label, "prior": float(prior), "posterior": float(posterior)}
        for each, prior, posterior in zip(scored.window.alternatives, *means, strict=True)
    ]


PAGE = SitePage(
    "windows/{id}",
    "window.html",
    _load,
    "Windows",
    api="windows/{id}",
    topics=("results", "prices"),
    addresses=lambda db: map(Address, site_queries.window_ids(db)),
)
