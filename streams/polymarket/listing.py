"""Reads one of Gamma's records as a Market."""

import math
from typing import Any

import msgspec

from cruxd.state.records.times import Instant, parse_time
from cruxd.state.records.world import Market, Outcome
from cruxd.streams.polymarket.deadline import planned_end
from cruxd.streams.polymarket.units import Number, full_condition_id, read_price

_SETTLED = {"resolved", "settled"}
_PAYOUTS: dict[tuple[float | None, ...], Outcome] = {
    (1, 0): "Yes",
    (0, 1): "No",
    (0.5, 0.5): "split",
}


class _Tag(msgspec.Struct):
    label: str | None = None
    slug: str | None = None


class _Event(msgspec.Struct):
    id: str | int | None = None
    slug: str | None = None
    tags: list[_Tag] | None = None


class _Record(msgspec.Struct, rename="camel"):
    id: str | int
    question: str
    outcomes: str | list[Any]
    slug: str | None = None
    description: str | None = None
    version: str | None = None
    condition_id: str | None = None
    clob_token_ids: str | list[Any] | None = None
    position_ids: str | list[Any] | None = None
    outcome_prices: str | list[Any] | None = None
    events: list[_Event] | None = None
    tags: list[_Tag] | None = None
    start_date: str | None = None
    created_at: str | None = None
    end_date: str | None = None
    closed_time: str | None = None
    uma_end_date: str | None = None
    uma_resolution_status: str | None = None
    resolution_status: str | None = None  # protocol v2's
    active: bool | None = None
    closed: bool | None = None
    archived: bool | None = None
    accepting_orders: bool | None = None
    enable_order_book: bool | None = None
    volume: Number = None
    volume_num: Number = None
    volume_month: Number = msgspec.field(default=None, name="volume1mo")
    neg_risk: bool | None = None
    group_item_title: str | None = None


_STRINGS = msgspec.json.Decoder(list[str])
_NUMBERS = msgspec.json.Decoder(list[Number])


def read_market(raw: object, now: Instant) -> Market:
    """Raises ValueError. Where the outcomes are not Yes and No, the first plays the part of Yes."""
    record = msgspec.convert(raw, _Record)
    if not record.id or not record.question.strip():
        raise ValueError("the id or the question is empty")
    outcomes = _array(record.outcomes, _STRINGS)
    prices = [read_price(price) for price in _array(record.outcome_prices, _NUMBERS)]
    tokens = _tokens(record) if len(outcomes) == 2 else []
    match [outcome.strip().lower() for outcome in outcomes]:
        case ["yes", "no"]:
            outcomes = ["Yes", "No"]
        case ["no", "yes"]:
            outcomes, prices, tokens = ["Yes", "No"], prices[::-1], tokens[::-1]
    event = record.events[0] if record.events else _Event()
    tags = (tag.label or tag.slug for tag in [*(record.tags or ()), *(event.tags or ())])
    status = (record.version == "v2" and record.resolution_status) or record.uma_resolution_status
    settled = status.lower() in _SETTLED if status else record.closed
    closed = settled or record.closed
    start = _time(record.start_date or record.created_at)
    return Market(
        id=str(record.id),
        question=record.question,
        description=record.description or "",
        event_id=str(event.id) if event.id else None,
        tags=tuple(dict.fromkeys(tag for tag in tags if tag)),
        outcomes=tuple(outcomes),
        start=start,
        end=planned_end(record.question, start, _time(record.end_date), now),
        tradable=bool(tokens and record.condition_id) and not closed and _takes_orders(record),
        volume_total=_volume(record.volume_num or record.volume),
        volume_month=_volume(record.volume_month),
        price=prices[0] if len(prices) == len(outcomes) and any(prices) else None,
        condition_id=full_condition_id(record.condition_id) if record.condition_id else None,
        yes_token=tokens[0] if tokens else None,
        no_token=tokens[1] if tokens else None,
        closed_at=_closed_at(record, now) if closed else None,
        outcome=_PAYOUTS.get(tuple(prices)) if settled else None,
        exclusive=bool(record.neg_risk),
        label=record.group_item_title or "",
        slugs=tuple(slug for slug in (record.slug, event.slug) if slug),
    )


def _array(field: str | list[Any] | None, decoder: msgspec.json.Decoder[list[Any]]) -> list[Any]:
    """Gamma sends most arrays as JSON inside a string."""
    if not field:
        return []
    if isinstance(field, str):
        return decoder.decode(field)
    return msgspec.convert(field, decoder.type)  # type: ignore[no-any-return]


def _tokens(record: _Record) -> list[str]:
    """Both tokens, or none if they are not issued yet or belong to a protocol we do not know."""
    by_version = {"v1": record.clob_token_ids, "v2": record.position_ids}
    tokens = _array(by_version.get(record.version or "v1"), _STRINGS)
    if tokens and (len(tokens) != 2 or tokens[0] == tokens[1] or not all(tokens)):
        raise ValueError("the tokens are not a pair")
    return tokens


def _takes_orders(record: _Record) -> bool:
    # `active` stays true after resolution, and a closed market may still accept orders.
    return bool(
        record.active
        and record.accepting_orders
        and record.enable_order_book is not False
        and not record.archived
    )


def _closed_at(record: _Record, now: Instant) -> Instant:
    return min(_time(record.closed_time or record.uma_end_date) or now, now)


def _time(text: str | None) -> Instant | None:
    return parse_time(text) if text else None


def _volume(number: Number) -> float:
    volume = float(number or 0)
    if not math.isfinite(volume):
        raise ValueError(f"a volume of {volume}")
    return max(volume, 0.0)
