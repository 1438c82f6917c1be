"""Stores requests and responses as pieces that calls share.

Most of a request has been sent before: instructions, tools, a brief, earlier turns and articles.
Compression would need an extension to read, whereas plain SQL can join pieces.
"""

import hashlib
import re
from collections.abc import Iterator

from cruxd.state.database import Database, to_json
from cruxd.state.records.benchmark import Exchange

# The ends of lines and of JSON strings.
_BOUNDARY = re.compile(r'\\n|\n|": ?"|"(?<!\\")(?=[,}])')
_SHORTEST_PIECE = 96
_SHORTEST_SHARED = 1_000  # below this, the pieces' rows cost more than they save
_LONGER_PIECES_FROM = 2**18  # so that no body has over 6,000, for which the event loop would wait

_RUN = 10_000  # a run is one number, since SQLite may not trust json_extract in a view
_FIRST, _MORE = f"r.value / {_RUN}", f"r.value % {_RUN}"
_IN_RUN = f"p.id BETWEEN {_FIRST} AND {_FIRST} + {_MORE}"
# SQL for the whole of each body of a row `b`. The view `model_calls` has the same.
REQUEST, RESPONSE = (
    f"""b.{body} || coalesce((SELECT group_concat(text, '') FROM (
        SELECT p.text FROM json_each(b.{body}_pieces) r CROSS JOIN pieces p ON {_IN_RUN}
        ORDER BY r.key, p.id)), '')"""
    for body in ("request", "response")
)
# The calls that have lost a piece.
INCOMPLETE = " UNION ".join(
    f"""SELECT call_id FROM call_bodies, json_each({body}_pieces) r
    WHERE (SELECT count(*) FROM pieces p WHERE {_IN_RUN}) <= {_MORE}"""
    for body in ("request", "response")
)


def add(db: Database, call_id: int, exchange: Exchange) -> None:
    with db.transaction():
        request, response = _store(db, exchange.request), _store(db, exchange.response or "")
        db.insert(
            "call_bodies",
            call_id=call_id,
            request="" if request else exchange.request,
            response="" if response else exchange.response,
            text=exchange.text,
            request_pieces=request,
            response_pieces=response,
        )


def _store(db: Database, body: str) -> str | None:
    """The body's runs of pieces, or None if it is to stay whole."""
    if len(body) < _SHORTEST_SHARED or "\0" in body:  # some SQLites stop joining at a NUL
        return None
    runs: list[int] = []
    for piece in _cut(body):
        digest = int.from_bytes(hashlib.sha256(piece.encode()).digest()[:4], signed=True)
        known = db.value("SELECT id FROM pieces WHERE hash = ? AND text = ?", digest, piece)
        piece_id = known or db.insert("pieces", hash=digest, text=piece)
        if runs and piece_id == sum(divmod(runs[-1], _RUN)) + 1:
            runs[-1] += 1
        else:
            runs.append(piece_id * _RUN)
    return to_json(runs)


def _cut(body: str) -> Iterator[str]:
    """A long line or string is a piece by itself, so that it is cut alike wherever it stands."""
    shortest = _SHORTEST_PIECE << (len(body) // _LONGER_PIECES_FROM).bit_length()
    start = 0
    while start < len(body):
        boundary = _BOUNDARY.search(body, start + shortest)
        end = boundary.end() if boundary else len(body)
        last = max((m.end() for m in _BOUNDARY.finditer(body, start, start + shortest)), default=0)
        if last and end - last >= shortest:
            yield body[start:last]
            start = last
        yield body[start:end]
        start = end
