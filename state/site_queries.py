"""Lists and tallies for the site. Times are instants, and no stored error is ever selected."""

from typing import Any, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from cruxd.state.database import Database, to_json
from cruxd.state.records.benchmark import Board
from cruxd.state.records.times import DAY
from cruxd.state.scores import LIVE_COLUMNS

Rows: TypeAlias = list[dict[str, Any]]
Order: TypeAlias = Literal["newest", "next", "best", "worst", "verdict", "id"]
_Orders: TypeAlias = dict[Order, tuple[str, str]]
_Conditions: TypeAlias = list[tuple[str, object]]

# Nothing more happens to the cruxes of a void window, though their stored status stays as it was.
_SHOWN_STATUS = "iif(w.status = 'void' AND c.status IN ('asking', 'open'), 'void', c.status)"
_CRUX_FILTERS = {
    "model": "c.model_id = (SELECT id FROM models WHERE name = ?)",
    "status": f"{_SHOWN_STATUS} = ?",
    "board": "c.board = ?",
}
# What each order leaves out, and how it sorts. Only final scores are compared.
_CRUX_ORDERS: _Orders = {
    "newest": ("true", "c.id DESC"),
    "next": ("c.status = 'open' AND w.status IN ('open', 'settling')", "c.deadline, c.id"),
    "best": ("+c.status = 'resolved' AND w.status = 'final'", "s.kl DESC, c.id"),
    "worst": ("+c.status = 'resolved' AND w.status = 'final'", "s.kl, c.id"),
    "verdict": ("c.verdict_id IS NOT NULL", "c.verdict_id DESC"),
    "id": ("true", "c.id"),
}
_COMPARABLE = "w.id IN (SELECT window_id FROM ranked_windows WHERE kind = 'binary')"
_WINDOW_ORDERS: _Orders = {
    "newest": ("true", "w.start DESC, w.id DESC"),
    "next": ("w.status IN ('open', 'settling')", "w.end, w.id"),
    "best": (_COMPARABLE, "b.oracle_kl DESC, w.id"),
    "worst": (_COMPARABLE, "b.oracle_kl, w.id"),
    "id": ("true", "w.id"),
}
_ASSESSED_ORDERS: _Orders = {
    "newest": ("assessed_at IS NOT NULL", "assessment_id DESC"),
    "id": ("assessed_at IS NOT NULL", "assessment_id"),
}


class Search(Struct, frozen=True, kw_only=True):
    words: tuple[str, ...] = ()  # all of them, anywhere, in either case
    status: str | None = None
    model: str | None = None
    board: str | None = None
    order: Order = "newest"
    after: int | None = None  # only greater ids
    limit: int = -1
    offset: int = 0


def find_windows(db: Database, search: Search) -> tuple[int, Rows]:
    """How many match, and those on the page."""
    conditions = _matching("w.question || ' ' || w.market_id", search.words)
    if search.status:
        conditions.append(("w.status = ?", search.status))
    tables = "windows w LEFT JOIN baselines b ON b.window_id = w.id"
    total, ids = _page(db, "w.id", tables, conditions, _WINDOW_ORDERS, search)
    return total, db.records(
        """SELECT w.id, w.market_id, w.question, w.start, w.end, w.status, w.void_reason,
            iif(w.alternatives = '[]', 'binary', 'categorical') AS kind, b.random_kl, b.oracle_kl,
            (SELECT count(*) FROM cruxes WHERE window_id = w.id) AS cruxes,
            (SELECT count(*) FROM cruxes WHERE window_id = w.id AND +status = 'resolved')
                AS resolved
        FROM json_each(?) wanted CROSS JOIN windows w ON w.id = wanted.value
        LEFT JOIN baselines b ON b.window_id = w.id ORDER BY wanted.key""",
        to_json(ids),
    )


def find_cruxes(db: Database, search: Search) -> tuple[int, Rows]:
    """How many match, and those on the page."""
    text = "coalesce(c.question, '') || ' ' || w.question || ' ' || w.market_id"
    conditions = _matching(text, search.words) + [
        (condition, value)
        for name, condition in _CRUX_FILTERS.items()
        if (value := getattr(search, name)) is not None
    ]
    tables = """cruxes c LEFT JOIN windows w ON w.id = c.window_id
        LEFT JOIN scores s ON s.crux_id = c.id"""
    total, ids = _page(db, "c.id", tables, conditions, _CRUX_ORDERS, search)
    return total, cruxes(db, ids)


def find_assessed(db: Database, search: Search) -> tuple[int, Rows]:
    """How many assessed questions match, and those on the page."""
    conditions = _matching("question || ' ' || coalesce(market_id, '')", search.words)
    if search.status:
        conditions.append(("status = ?", search.status))
    whole = replace(search, limit=-1, offset=0)  # a count would work out every column of the view
    total, ids = _page(db, "assessment_id", "inferability", conditions, _ASSESSED_ORDERS, whole)
    ids = ids[search.offset :][: search.limit if search.limit >= 0 else None]
    rows = db.records(
        """SELECT assessment_id AS id, kind, market_id, crux_id, question, outcome, status,
            max_cil, json_extract(method, '$.threshold') AS threshold, articles, assessed_at,
            coalesce((SELECT window_id FROM cruxes WHERE id = i.crux_id),
                (SELECT min(id) FROM windows WHERE market_id = i.market_id)) AS window_id
        FROM inferability i WHERE assessment_id IN (SELECT value FROM json_each(?))
        ORDER BY id""",
        to_json(ids),
    )
    return total, rows[::-1] if search.order == "newest" else rows


def cruxes(db: Database, ids: list[int]) -> Rows:
    return db.records(
        f"""SELECT c.id, c.window_id, w.market_id, w.question AS market_question,
            w.status AS window_status, m.id AS model_id, m.name AS model, c.board, c.question,
            c.status, c.sealed_at, c.deadline, v.resolution, v.resolved_at,
            s.pivot, s.prior, s.posterior, s.kl, shown.flags, v.failure, shown.reason, c.sample,
            {_SHOWN_STATUS} AS shown_status, v.stage AS verdict_stage
        FROM json_each(?) wanted CROSS JOIN cruxes c ON c.id = wanted.value
        JOIN crux_scores shown ON shown.crux_id = c.id
        JOIN windows w ON w.id = c.window_id JOIN models m ON m.id = c.model_id
        LEFT JOIN verdicts v ON v.id = c.verdict_id LEFT JOIN scores s ON s.crux_id = c.id
        ORDER BY wanted.key""",
        to_json(ids),
    )


def latest_resolved(db: Database, limit: int) -> Rows:
    ids = db.column(
        """SELECT c.id FROM verdicts v CROSS JOIN cruxes c ON c.id = v.crux_id
        WHERE c.verdict_id = v.id AND c.status = 'resolved' ORDER BY v.id DESC LIMIT ?""",
        limit,
    )
    return cruxes(db, ids)


def unscored(db: Database, model_id: int, limit: int) -> Rows:
    ids = db.column(
        """SELECT id FROM cruxes WHERE model_id = ?
        AND +status IN ('unresolvable', 'invalid', 'missed') ORDER BY id DESC LIMIT ?""",
        model_id,
        limit,
    )
    return cruxes(db, ids)


def coverage(db: Database, model_id: int) -> dict[str, int]:
    """A model's cruxes by status, with those of void windows apart."""
    rows = db.rows(
        """SELECT iif(w.status = 'void', 'void', c.status), count(*)
        FROM cruxes c JOIN windows w ON w.id = c.window_id WHERE c.model_id = ? GROUP BY 1""",
        model_id,
    )
    return {row[0]: row[1] for row in rows}


def last_call(db: Database) -> int:
    return int(db.value("SELECT max(id) FROM calls") or 0)


def costs(db: Database, name: str, after: int, through: int) -> Rows:
    """By purpose, over a range of calls' ids."""
    return db.records(
        """SELECT purpose, count(*) AS calls, count(error) AS failed,
            coalesce(sum(input_tokens), 0) AS input_tokens,
            coalesce(sum(output_tokens), 0) AS output_tokens,
            total(dollars) AS dollars, sum(dollars IS NULL) AS unpriced
        FROM calls WHERE name = ? AND id > ? AND id <= ? GROUP BY 1""",
        name,
        after,
        through,
    )


def daily_totals(db: Database, board: Board) -> Rows:
    """Each model's ranked scores, added up by the last day of their windows."""
    return db.records(
        f"""SELECT model, (end_unix - 1) / {DAY} * {DAY} AS day, count(*) AS n,
            total(kl) AS kl, total(random_kl) AS random_kl
        FROM ranked_scores r WHERE board = ?
        GROUP BY day, model ORDER BY day, (SELECT id FROM models WHERE name = r.model)""",
        board,
    )


def provisional(db: Database, model: str | None = None) -> Rows:
    sql = f"SELECT board, {LIVE_COLUMNS} FROM boards_live"
    return db.records(sql) if model is None else db.records(f"{sql} WHERE model = ?", model)


def recent_events(db: Database, limit: int) -> Rows:
    """The end of the ledger, newest first."""
    return db.records(
        """SELECT l.position, l.at, l.kind, w.id AS window_id, w.question AS market_question,
            c.id AS crux_id, m.name AS model, v.stage,
            CASE l.kind
                WHEN 'window_change' THEN change.status
                WHEN 'verdict' THEN coalesce(v.resolution, 'unresolvable')
                WHEN 'crux' THEN CASE WHEN c.sealed_at IS NULL THEN 'missed'
                    WHEN c.fault IS NOT NULL THEN 'invalid' ELSE 'sealed' END
                WHEN 'registration' THEN iif(r.roles = '[]' AND m.provider != 'recorded',
                    'retired', 'registered')  -- a tape's models never have a role
            END AS outcome
        FROM (SELECT * FROM ledger WHERE +kind NOT IN
            ('basis', 'samples', 'choice', 'forecast', 'inferability', 'public_digests')
            ORDER BY position DESC LIMIT ?) l
        LEFT JOIN window_changes change ON l.kind = 'window_change' AND change.id = l.subject
        LEFT JOIN verdicts v ON l.kind = 'verdict' AND v.id = l.subject
        LEFT JOIN registrations r ON l.kind = 'registration' AND r.id = l.subject
        LEFT JOIN cruxes c ON c.id = iif(l.kind = 'crux', l.subject, v.crux_id)
        LEFT JOIN models m ON m.id = coalesce(c.model_id, r.model_id)
        LEFT JOIN windows w
            ON w.id = iif(l.kind = 'window', l.subject, coalesce(change.window_id, c.window_id))
        ORDER BY l.position DESC""",
        limit,
    )


def latest_article_ids(db: Database, limit: int) -> list[int]:
    return db.column("SELECT id FROM articles ORDER BY id DESC LIMIT ?", limit)


def window_ids(db: Database) -> list[int]:
    return db.column("SELECT id FROM windows ORDER BY id")


def has_window(db: Database, window_id: int) -> bool:
    return bool(db.value("SELECT 1 FROM windows WHERE id = ?", window_id))


def model_ids(db: Database) -> dict[str, int]:
    return {row[0]: row[1] for row in db.rows("SELECT name, id FROM models ORDER BY id")}


def crux_authors(db: Database) -> list[str]:
    sql = "SELECT name FROM models m WHERE EXISTS (SELECT 1 FROM cruxes WHERE model_id = m.id)"
    return [row[0] for row in db.rows(f"{sql} ORDER BY id")]


def _matching(text: str, words: tuple[str, ...]) -> _Conditions:
    """LIKE is the faster, but knows the two cases of ASCII letters only."""
    conditions: _Conditions = []
    for word in words:
        if word.isascii():
            escaped = "".join(f"\\{char}" if char in "\\%_" else char for char in word)
            conditions.append((f"({text}) LIKE ? ESCAPE '\\'", f"%{escaped}%"))
        else:
            conditions.append((f"({text}) GLOB ?", f"*{''.join(map(_either_case, word))}*"))
    return conditions


def _either_case(char: str) -> str:
    cases = {case for case in (char, char.lower(), char.upper()) if len(case) == 1}
    return f"[{''.join(cases)}]" if len(cases) > 1 or char in "*?[" else char


def _page(
    db: Database, key: str, tables: str, where: _Conditions, orders: _Orders, search: Search
) -> tuple[int, list[int]]:
    kept, order = orders[search.order]
    if search.after is not None:
        where = [*where, (f"{key} > ?", search.after)]
    source = f"FROM {tables} WHERE {' AND '.join([kept, *(sql for sql, _ in where)])}"
    params = [param for _, param in where]
    sql = f"SELECT {key} {source} ORDER BY {order} LIMIT ? OFFSET ?"
    ids = db.column(sql, *params, search.limit, search.offset)
    if len(ids) != search.limit and (ids or not search.offset):
        return search.offset + len(ids), ids  # the last page, so there is no need to count
    return db.value(f"SELECT count(*) {source}", *params), ids
