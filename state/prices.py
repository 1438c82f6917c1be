"""Hourly bars and the latest quotes."""

from collections.abc import Iterable

from msgspec import Struct

from cruxd.state.database import Database, to_json
from cruxd.state.records.times import HOUR, Instant
from cruxd.state.records.world import Bar, Quote


class Series(Struct, frozen=True):
    """Every hour from `first_hour` on, with the last price carried where there is none."""

    first_hour: Instant
    prices: list[float]
    volumes: list[float]
    blind: list[bool]

    def index(self, hour: Instant) -> int:
        return (hour - self.first_hour) // HOUR

    def hour(self, index: int) -> Instant:
        return self.first_hour + index * HOUR


def save_bars(db: Database, bars: Iterable[Bar]) -> None:
    """An hour once seen whole is replaced only when the stream retracts it with a blind bar.

    One that a final score used is never replaced.
    """
    db.many(
        """INSERT INTO bars SELECT ?1, ?2, ?3, ?4, ?5, ?6
        WHERE ?2 > coalesce((SELECT through FROM frozen_bars WHERE market_id = ?1), -1)
        ON CONFLICT DO UPDATE SET price = ?3, volume = ?4, source = ?5, complete = ?6
        WHERE source = 'blind' OR NOT complete AND (?6 OR ?5 != 'blind')
            OR source IN ('stream', 'carried') AND ?5 = 'blind' AND ?6""",
        ((b.market_id, b.hour, b.price, b.volume, b.source, b.complete) for b in bars),
    )


def take_back(db: Database, market_id: str, hours: Iterable[Instant]) -> None:
    """Make these hours blind, whatever their source, unless a final score used them."""
    _amend(db, market_id, hours, "price = NULL, volume = 0, source = 'blind'")


def drop_prices(db: Database, market_id: str, hours: Iterable[Instant]) -> None:
    """Carry the last price through these hours, unless a final score used them."""
    _amend(db, market_id, hours, "price = NULL")


def _amend(db: Database, market_id: str, hours: Iterable[Instant], changes: str) -> None:
    db.execute(
        f"""UPDATE bars SET {changes}
        WHERE market_id = ? AND hour > ? AND hour IN (SELECT value FROM json_each(?))""",
        market_id,
        frozen_through(db, market_id),
        to_json(list(hours)),
    )


def freeze(db: Database, market_id: str, through: Instant) -> None:
    db.execute(
        """INSERT INTO frozen_bars VALUES (?1, ?2)
        ON CONFLICT DO UPDATE SET through = max(through, ?2)""",
        market_id,
        through,
    )


def frozen_through(db: Database, market_id: str) -> Instant:
    return int(db.value("SELECT through FROM frozen_bars WHERE market_id = ?", market_id) or 0)


def series(db: Database, market_id: str, first_hour: Instant, last_hour: Instant) -> Series:
    """Starts at the first hour with a price, if that is later. An hour with no bar is blind."""
    rows = db.rows(
        """SELECT hour, price, volume, source FROM bars
        WHERE market_id = ? AND hour BETWEEN ? AND ?""",
        market_id,
        first_hour,
        last_hour,
    )
    bars = {row[0]: row for row in rows}
    last_price = None
    if first_hour in bars:
        last_price = db.value(
            """SELECT price FROM bars WHERE market_id = ? AND hour <= ? AND price IS NOT NULL
            ORDER BY hour DESC LIMIT 1""",
            market_id,
            first_hour,
        )
    prices, volumes, blind = [], [], []
    for hour in range(first_hour, last_hour + 1, HOUR):
        _, price, volume, source = bars.get(hour) or (hour, None, 0.0, "blind")
        last_price = last_price if price is None else price
        if last_price is not None:
            prices.append(last_price)
            volumes.append(volume)
            blind.append(source == "blind")
    return Series(last_hour + HOUR - len(prices) * HOUR, prices, volumes, blind)


def unseen_hours(
    db: Database, market_id: str, first_hour: Instant, last_hour: Instant
) -> list[Instant]:
    """Hours that are blind, absent, or were left unfinished by a stop."""
    seen = db.column(
        """SELECT hour FROM bars
        WHERE market_id = ? AND hour BETWEEN ? AND ? AND complete AND source != 'blind'""",
        market_id,
        first_hour,
        last_hour,
    )
    return sorted(set(range(first_hour, last_hour + 1, HOUR)).difference(seen))


def whole_bars(
    db: Database, market_id: str, first_hour: Instant, last_hour: Instant
) -> dict[Instant, Bar]:
    """The hours that pass for known, and that no final score has used."""
    rows = db.rows(
        """SELECT hour, price, volume, source FROM bars WHERE market_id = ? AND hour BETWEEN ? AND ?
        AND complete AND source != 'blind' ORDER BY hour""",
        market_id,
        max(first_hour, frozen_through(db, market_id) + HOUR),
        last_hour,
    )
    return {row[0]: Bar(market_id, *row) for row in rows}


def backfilled_hours(
    db: Database, market_id: str, first_hour: Instant, last_hour: Instant
) -> list[Instant]:
    sql = """SELECT hour FROM bars WHERE market_id = ? AND hour BETWEEN ? AND ?
        AND complete AND source = 'backfill'"""
    return db.column(sql, market_id, first_hour, last_hour)


def last_streamed_trade(db: Database, market_id: str, by: Instant) -> Instant:
    """The last hour that ended by then in which the socket saw more than dust traded, or 0."""
    sql = """SELECT max(hour) FROM bars WHERE market_id = ? AND hour <= ?
        AND source IN ('stream', 'carried') AND volume >= 1"""
    return int(db.value(sql, market_id, by - HOUR) or 0)


def save_quotes(db: Database, quotes: Iterable[Quote]) -> None:
    db.many(
        "INSERT OR REPLACE INTO latest_quotes VALUES (?, ?, ?)",
        ((quote.market_id, quote.price, quote.observed_at) for quote in quotes),
    )


def keep_quotes(db: Database, market_ids: Iterable[str]) -> None:
    sql = "DELETE FROM latest_quotes WHERE market_id NOT IN (SELECT value FROM json_each(?))"
    db.execute(sql, to_json(list(market_ids)))


def quote(db: Database, market_id: str) -> Quote | None:
    row = db.row("SELECT * FROM latest_quotes WHERE market_id = ?", market_id)
    return Quote(**row) if row else None
