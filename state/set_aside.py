"""Messages from a broker that could not be used, kept for the operator to look at."""

from cruxd.state.database import Database
from cruxd.state.records.text import storable
from cruxd.state.records.times import Instant

MAX_MESSAGES = 1000  # the oldest make way
MAX_PAYLOAD_BYTES = 4096  # of each, only the beginning is kept
_MAX_CHARACTERS = 500


def add(db: Database, origin: str, reason: str, payload: bytes, now: Instant) -> None:
    """`origin` is the broker and the subject or topic, as in `nats:cruxd.replies`."""
    with db.transaction():
        latest = db.insert(
            "unusable_messages",
            at=now,
            origin=storable(origin[:_MAX_CHARACTERS]),
            reason=storable(reason[:_MAX_CHARACTERS]),
            size=len(payload),
            beginning=storable(payload[:MAX_PAYLOAD_BYTES].decode(errors="replace")),
        )
        db.execute("DELETE FROM unusable_messages WHERE id <= ?", latest - MAX_MESSAGES)
