"""The sandbox exchange's HTTP routes: Gamma, the order book's REST API and the Data API."""

import re
from bisect import bisect_right
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import Any

import msgspec
from aiohttp import web

from cruxd.sandbox.exchange_state import ExchangeState, Fill, ListedMarket
from cruxd.state.records.times import DAY, MINUTE, Instant, floor_hour, format_time, parse_time

Route = Callable[[ExchangeState, web.Request], Awaitable[object]]

_LONGEST_WINDOW = 15 * DAY
_RETENTION = {MINUTE: 7 * DAY, 5 * MINUTE: 60 * DAY, 30 * MINUTE: 90 * DAY}
_LEGACY_LATENESS = 37  # seconds
_PAYOUTS = {"Yes": 1.0, "No": 0.0, "split": 0.5}


async def markets(ledger: ExchangeState, request: web.Request) -> object:
    """Like Gamma, it ignores unknown parameters, and hides closed markets even from look-ups."""
    query, faults = request.query, ledger.faults
    if "offset" in query:
        raise _refusal(web.HTTPUnprocessableEntity, "offset is not allowed")
    limit = int(query.get("limit", 20))
    if limit > faults.refuse_pages_over:
        raise _refusal(web.HTTPNotAcceptable, "not acceptable")
    limit = min(limit, faults.page_size)
    ids = set(query.getall("id", ()))
    want_open = query.get("closed", "false") == "false"
    min_volume = float(query.get("volume_num_min", 0))
    min_end = parse_time(query["end_date_min"]) if "end_date_min" in query else None
    max_start = parse_time(query["start_date_max"]) if "start_date_max" in query else None
    after = -1 if faults.stuck_cursor else int(query.get("after_cursor", "at-1").removeprefix("at"))
    matches = (
        (position, listing)
        for position, listing in enumerate(ledger.listings.values())
        if position > after
        and listing.is_open == want_open
        and (not ids or listing.market.id in ids)
        and listing.shares_since(0) >= min_volume
        and (min_end is None or (listing.market.end or 0) >= min_end)
        and (max_start is None or (listing.market.start or 0) <= max_start)
    )
    rows = list(islice(matches, limit + 1))
    with_tags = query.get("include_tag") == "true"
    page: dict[str, object] = {
        "markets": [_record(listing, ledger.now(), with_tags) for _, listing in rows[:limit]]
    }
    if len(rows) > limit:
        page["next_cursor"] = f"at{rows[limit - 1][0]}"
    return page


async def market_by_slug(ledger: ExchangeState, request: web.Request) -> object:
    for listing in ledger.listings.values():
        if _slug(listing.market.question) == request.match_info["slug"]:
            return _record(listing, ledger.now(), with_tags=False)
    raise _refusal(web.HTTPNotFound, "slug not found")


async def event_by_slug(ledger: ExchangeState, request: web.Request) -> object:
    """An event's id stands for its slug."""
    slug = request.match_info["slug"]
    members = [each for each in ledger.listings.values() if each.market.event_id == slug]
    if not members:
        raise _refusal(web.HTTPNotFound, "slug not found")
    return {"slug": slug, "markets": [_record(each, ledger.now(), False) for each in members]}


async def books(ledger: ExchangeState, request: web.Request) -> object:
    tokens = [entry["token_id"] for entry in await request.json()]
    if len(tokens) > 500:
        raise _refusal(web.HTTPBadRequest, "too many tokens")
    return [
        listing.book(token)
        for token in tokens
        if (listing := ledger.by_token.get(token)) and listing.is_open
    ]


async def legacy_prices(ledger: ExchangeState, request: web.Request) -> object:
    """Points are stamped late, and the last is off the grid."""
    query, now = request.query, ledger.now()
    start, end = _window(query["startTs"], query["endTs"])
    token, step = query["market"], int(query.get("fidelity", 1)) * MINUTE
    listing = ledger.by_token.get(token)
    if listing is None or ledger.faults.empty_history:
        return {"history": []}
    last = min(end, now, listing.market.closed_at or now)
    samples = [
        (min(at + _LEGACY_LATENESS, now), at) for at in range(start + -start % step, last + 1, step)
    ]
    if listing.is_open and start <= now <= end and now % step > _LEGACY_LATENESS:
        samples.append((now, now + 1))
    points = ((stamp, _price(listing, token, before)) for stamp, before in samples)
    points = (point for point in points if floor_hour(point[0]) not in ledger.faults.unsampled)
    return {"history": [{"t": stamp, "p": price} for stamp, price in points if price]}


async def prices(ledger: ExchangeState, request: web.Request) -> object:
    """A bucket is stamped at its start and holds its last price: the future, to a naive reader."""
    query, now = request.query, ledger.now()
    start, end = _window(query["start"], query["end"])
    token, step = query["token_id"], int(query.get("bucket_seconds", MINUTE))
    listing = ledger.by_token.get(token)
    rows: list[dict[str, float]] = []
    if listing and not ledger.faults.empty_history:
        closed_at, outcome = listing.market.closed_at, listing.market.outcome
        first = max(start, now - _RETENTION.get(step, now))
        for at in range(first + -first % step, min(end, closed_at or now + 1), step):
            price = _price(listing, token, at + step)
            if price and floor_hour(at) not in ledger.faults.unsampled:
                rows.append({"timestamp": at, "price": price, "resolution_seconds": step})
        if closed_at is not None and outcome:
            payout = _PAYOUTS[outcome] if token == listing.tokens[0] else 1 - _PAYOUTS[outcome]
            rows.append(
                {"timestamp": min(closed_at, end), "price": payout, "resolution_seconds": 0}
            )
    offset, limit = _position(request, 100 * ledger.faults.page_size)
    return _page(rows[offset : offset + limit], offset, limit, len(rows))


async def trades(ledger: ExchangeState, request: web.Request) -> object:
    """Newest first, with no filter on time."""
    faults = ledger.faults
    listing = ledger.by_condition.get(request.query.get("condition", ""))
    offset, limit = _position(request, 10 * faults.page_size)
    if listing is None or faults.empty_history:
        return _page([], offset, limit, 0)
    first = offset
    if faults.trades_repeat_after is not None and offset >= faults.trades_repeat_after:
        first = max(faults.trades_repeat_after - limit, 0)
    unindexed = 0
    if faults.trades_lag or faults.trades_stop_at:
        reached = faults.trades_stop_at or ledger.now() - faults.trades_lag
        unindexed = len(listing.fills) - bisect_right(listing.fills, reached, key=lambda f: f.at)
    fills = islice(reversed(listing.fills), unindexed + first, unindexed + first + limit)
    sides = ("BUY",) if request.query.get("taker_only", "true") == "true" else ("BUY", "SELL")
    rows = [_trade(listing, fill, side) for fill in fills for side in sides]
    return _page(rows, offset, limit, len(listing.fills) - unindexed + offset - first)


async def status(ledger: ExchangeState, request: web.Request) -> object:
    serving = {"lag_seconds": ledger.faults.trades_lag}
    return {
        "data": {"computed_at": format_time(ledger.now()), "age_seconds": 0, "serving": serving}
    }


async def server_time(ledger: ExchangeState, request: web.Request) -> object:
    return ledger.now()


async def retired(ledger: ExchangeState, request: web.Request) -> object:
    raise _refusal(web.HTTPGone, "use /v2")


ROUTES: list[tuple[str, str, Route]] = [
    ("GET", "/markets/keyset", markets),
    ("GET", "/markets/slug/{slug}", market_by_slug),
    ("GET", "/events/slug/{slug}", event_by_slug),
    ("POST", "/books", books),
    ("GET", "/time", server_time),
    ("GET", "/prices-history", legacy_prices),
    ("GET", "/v2/prices-history", prices),
    ("GET", "/v2/trades", trades),
    ("GET", "/v2/status", status),
    ("GET", "/trades", retired),
]


def _record(listing: ListedMarket, now: Instant, with_tags: bool) -> dict[str, Any]:
    market = listing.market
    if listing.gamma_fields is None:
        listing.gamma_fields = _lasting_fields(listing)
    total = listing.shares_since(0)  # Gamma counts shares, not cash
    record = listing.gamma_fields | {
        "volume": str(total),
        "volumeNum": total,
        "volume1mo": market.volume_month + listing.shares_since(now - 30 * DAY),
    }
    price = _PAYOUTS[market.outcome] if market.outcome else listing.midpoint_before(now + 1)
    if price is not None:
        record["outcomePrices"] = f'["{price:g}", "{1 - price:g}"]'
    if not with_tags:
        del record["tags"]
    return record


def _lasting_fields(listing: ListedMarket) -> dict[str, Any]:
    market = listing.market
    # Half of the markets speak each protocol version.
    ids: dict[str, object]
    if sum(market.id.encode()) % 2:
        ids = {"version": "v1", "clobTokenIds": _json(listing.tokens)}
    else:
        ids = {"version": "v2", "clobTokenIds": None, "positionIds": listing.tokens}
        ids["resolutionStatus"] = "resolved" if market.outcome else "active"
    fields = {
        "id": market.id,
        "question": market.question,
        "slug": _slug(market.question),
        "description": market.description,
        "conditionId": market.condition_id,
        "outcomes": _json(market.outcomes),
        "events": [{"id": market.event_id}] if market.event_id else [],
        "tags": [{"label": tag, "slug": _slug(tag)} for tag in market.tags],
        "active": True,  # even after resolution
        "closed": not listing.is_open,
        "acceptingOrders": market.tradable,  # even after closing
        "enableOrderBook": True,
        "negRisk": market.exclusive,
        "groupItemTitle": market.label,
        **ids,
    }
    for name, time in (("startDate", market.start), ("endDate", market.end)):
        if time is not None:
            fields[name] = format_time(time)
    if market.closed_at is not None:
        fields["closedTime"] = format_time(market.closed_at).replace("T", " ").replace("Z", "+00")
    return fields


def _slug(text: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", text.lower()))


def _trade(listing: ListedMarket, fill: Fill, side: str) -> dict[str, object]:
    return {
        "side": side,
        "token_id": fill.token,
        "condition_id": listing.market.condition_id,
        "size": fill.size,
        "price": fill.price,
        "timestamp": fill.at,
        "outcome_index": 999,  # unlabelled
        "transaction_hash": fill.transaction_hash,
    }


def _price(listing: ListedMarket, token: str, before: Instant) -> float | None:
    price = listing.midpoint_before(before)
    return price if price is None or token == listing.market.yes_token else round(1 - price, 6)


def _window(start: str, end: str) -> tuple[Instant, Instant]:
    if int(start) <= 0 or not 0 < int(end) - int(start) <= _LONGEST_WINDOW:
        raise _refusal(web.HTTPBadRequest, "the window must be 15 days or less")
    return int(start), int(end)


def _position(request: web.Request, max_limit: int) -> tuple[int, int]:
    """The offset and the limit. The cursor holds both, and none of the filters."""
    if "offset" in request.query:
        raise _refusal(web.HTTPBadRequest, "offset is not allowed")
    if cursor := request.query.get("cursor"):
        offset, limit = cursor.split("x")
        return int(offset), int(limit)
    return 0, min(int(request.query.get("limit", 100)), max_limit)


def _page(rows: object, offset: int, limit: int, total: int) -> object:
    more = offset + limit < total
    cursor = f"{offset + limit}x{limit}" if more else None
    pagination = {"limit": limit, "offset": offset, "has_more": more, "next_cursor": cursor}
    return {"data": rows, "pagination": pagination}


def _refusal(kind: Callable[..., web.HTTPException], reason: str) -> web.HTTPException:
    return kind(text=_json({"error": reason}), content_type="application/json")


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
