"""Merges the bars of collectors that follow the same market."""

from collections.abc import Sequence

from cruxd.state import prices
from cruxd.state.database import Database
from cruxd.state.records.times import DAY, Instant
from cruxd.state.records.world import Bar

_RETIRED_AFTER = 30 * DAY  # a collector that is so far behind the others will not be back


def merge(db: Database, collector: str, bars: Sequence[Bar], retractable_from: Instant) -> bool:
    """The first whole sighting of an hour stands, until the collector that made it takes it back.

    This collector will take back no hour before `retractable_from`. True if it took any back now.
    """
    taken_back = False
    with db.transaction():
        for bar in bars:
            if bar.source == "blind":
                taken_back |= _unsee(db, collector, bar)
                continue
            if bar.complete:
                db.execute(
                    "INSERT OR IGNORE INTO sightings VALUES (?, ?, ?, ?, ?, ?)",
                    *(bar.hour, bar.market_id, collector, bar.price, bar.volume, bar.source),
                )
            prices.save_bars(db, [bar])
        db.execute(
            "DELETE FROM sightings WHERE hour < ?1 AND (collector = ?2 OR hour < ?3)",
            retractable_from,
            collector,
            retractable_from - _RETIRED_AFTER,
        )
    return taken_back


def _unsee(db: Database, collector: str, blind: Bar) -> bool:
    key = blind.hour, blind.market_id
    own = db.row(
        """DELETE FROM sightings WHERE hour = ? AND market_id = ? AND collector = ?
        RETURNING price, volume, source""",
        *key,
        collector,
    )
    standing = db.row(
        """SELECT price, volume, source FROM bars
        WHERE hour = ? AND market_id = ? AND complete AND source != 'blind'""",
        *key,
    )
    if standing and (own is None or tuple(own) != tuple(standing)):
        return False
    other = db.row(
        "SELECT price, volume, source FROM sightings WHERE hour = ? AND market_id = ?", *key
    )
    prices.save_bars(db, [blind, *([Bar(blind.market_id, blind.hour, *other)] if other else [])])
    return standing is not None and other is None
