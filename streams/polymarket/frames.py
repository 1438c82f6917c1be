"""Decodes the market websocket's frames into events. It never raises, whatever it is given."""

from collections.abc import Hashable
from typing import Annotated, TypeAlias

import msgspec
from msgspec import Meta, Struct

from cruxd.streams.http import excerpt
from cruxd.streams.polymarket.units import Number, cash_micros, read_price

_MAX_STAMP_MS = 2**53


class Top(Struct, gc=False):
    """A token's best prices. As on the wire, a bid of 0 or an ask of 1 is an empty side."""

    token: str
    bid: float | None  # None if the event does not say
    ask: float | None
    stamp_ms: int  # the exchange's time, or 0 if it gave none
    whole_book: bool = False  # if so, the stamp is the book's last change, which may be long ago


class Trade(Struct, gc=False):
    token: str
    micros: int | None  # its cash; None if the size was left out
    key: Hashable  # the same for each repeat of one trade
    stamp_ms: int
    price: float | None = None  # of its own token


class Resolved(Struct):
    tokens: list[str]


class Pong(Struct):
    pass


class Refused(Struct):
    reason: str


class Unreadable(Struct):
    cause: str


Event: TypeAlias = Top | Trade | Resolved | Pong | Refused | Unreadable


class _Level(Struct, gc=False):
    price: Number
    size: Number = None


class _ChangedTop(Struct, gc=False):
    asset_id: str
    best_bid: Number = None
    best_ask: Number = None


class _Message(Struct, gc=False, tag_field="event_type", kw_only=True):
    timestamp: str | int | None = None


class _Book(_Message, tag="book"):
    asset_id: str
    bids: list[_Level]
    asks: list[_Level]


class _PriceChange(_Message, tag="price_change"):
    price_changes: list[msgspec.Raw]


class _PlainLeg(Struct, gc=False):
    asset_id: str
    best_bid: Annotated[float, Meta(ge=0, le=1)]
    best_ask: Annotated[float, Meta(gt=0, le=1)]


class _PlainChange(Struct, gc=False, tag_field="event_type", tag="price_change"):
    """A price change with nothing odd in it, like most frames: msgspec reads and checks it all."""

    price_changes: list[_PlainLeg]
    timestamp: Annotated[int, Meta(ge=0, lt=_MAX_STAMP_MS)]


class _BestBidAsk(_Message, tag="best_bid_ask"):
    asset_id: str
    best_bid: Number = None
    best_ask: Number = None


class _LastTrade(_Message, tag="last_trade_price"):
    asset_id: str
    price: Number
    size: Number = None
    side: str | None = None
    transaction_hash: str | None = None


class _MarketResolved(_Message, tag="market_resolved"):
    assets_ids: list[str]


class _Envelope(Struct):
    event_type: str


_Single: TypeAlias = _Book | _BestBidAsk | _LastTrade | _MarketResolved

_KNOWN_TYPES = {"book", "price_change", "best_bid_ask", "last_trade_price", "market_resolved"}
_TEXTS: dict[bytes, list[Event]] = {
    b"PONG": [Pong()],
    b"INVALID OPERATION": [Refused("INVALID OPERATION")],
    b"INVALID MESSAGE": [Refused("INVALID MESSAGE")],
    b"NO NEW ASSETS": [],
    b"": [],
}
_FAULTS = (ValueError, RecursionError)

_decode_plain = msgspec.json.Decoder(_PlainChange | _Single, strict=False).decode
_decode_message = msgspec.json.Decoder(_PriceChange | _Single).decode
_decode_leg = msgspec.json.Decoder(_ChangedTop).decode
_decode_envelope = msgspec.json.Decoder(_Envelope).decode
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_book = msgspec.json.Decoder(_Book).decode


def decode(frame: bytes) -> list[Event]:
    """Events that do not bear on prices, such as `new_market`, are left out."""
    if frame[:1] == b"{":
        return _element(frame)
    frame = frame.strip()
    if frame[:1] == b"[":
        try:
            return [event for raw in _decode_array(frame) for event in _element(raw)]
        except _FAULTS as error:
            return [_unreadable(error, frame)]
    return list(_TEXTS[frame]) if frame in _TEXTS else _element(frame)


def decode_books(body: bytes) -> list[Top]:
    """The answer to `POST /books`, less its unreadable books. Raises ValueError if all are."""
    try:
        elements = _decode_array(body)
    except RecursionError as error:
        raise ValueError(error) from None
    tops = []
    for raw in elements:
        try:
            tops.append(_top_of(_decode_book(raw)))
        except _FAULTS:
            continue
    if elements and not tops:
        raise ValueError("none can be read")
    return tops


def _element(raw: bytes | msgspec.Raw) -> list[Event]:
    try:
        message = _decode_plain(raw)
        if not isinstance(message, _PlainChange):
            return [_single_event(message)]
    except _FAULTS:
        return _odd_element(raw)
    tops: list[Event] = []
    for leg in message.price_changes:
        tops.append(Top(leg.asset_id, leg.best_bid, leg.best_ask, message.timestamp))
    return tops


def _odd_element(raw: bytes | msgspec.Raw) -> list[Event]:
    try:
        message = _decode_message(raw)
        if not isinstance(message, _PriceChange):
            return [_single_event(message)]
        stamp_ms = _stamp(message)
    except _FAULTS as error:
        return [] if _is_of_another_type(raw) else [_unreadable(error, bytes(raw))]
    events: list[Event] = []
    for leg in message.price_changes:
        try:
            events.append(_top(_decode_leg(leg), stamp_ms))
        except _FAULTS as error:
            events.append(_unreadable(error, bytes(leg)))
    return events


def _single_event(message: _Single) -> Event:
    match message:
        case _Book():
            return _top_of(message)
        case _BestBidAsk():
            return _top(message, _stamp(message))
        case _LastTrade():
            stamp_ms = _stamp(message)
            micros = cash_micros(message.price, message.size)
            price = read_price(message.price)
            fill = price, micros, message.side  # one transaction can hold several fills
            key = message.asset_id, message.transaction_hash or stamp_ms, *fill
            return Trade(message.asset_id, micros, key, stamp_ms, price)
        case _MarketResolved():
            return Resolved(message.assets_ids)


def _top(best: _ChangedTop | _BestBidAsk, stamp_ms: int) -> Top:
    bid, ask = read_price(best.best_bid), read_price(best.best_ask)
    return Top(best.asset_id, bid, 1.0 if ask == 0 else ask, stamp_ms)


def _top_of(book: _Book) -> Top:
    # The best level comes last today, and the documentation once said first: trust neither.
    bid = max(_prices(book.bids), default=0.0)
    ask = min(_prices(book.asks), default=1.0)
    return Top(book.asset_id, bid, ask, _stamp(book), whole_book=True)


def _prices(levels: list[_Level]) -> list[float]:
    held = (level for level in levels if level.size in (None, "") or float(level.size or 0))
    return [price for level in held if (price := read_price(level.price))]


def _stamp(message: _Message) -> int:
    stamp_ms = int(message.timestamp or 0)
    if not 0 <= stamp_ms < _MAX_STAMP_MS:
        raise ValueError("an impossible timestamp")
    return stamp_ms


def _is_of_another_type(raw: bytes | msgspec.Raw) -> bool:
    try:
        return _decode_envelope(raw).event_type not in _KNOWN_TYPES
    except _FAULTS:
        return False


def _unreadable(error: Exception, raw: bytes) -> Unreadable:
    return Unreadable(f"{str(error)[:120]} in {excerpt(raw)!r}")
