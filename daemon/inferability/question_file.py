"""A file of resolved questions, and the tape whose news they are judged on."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from cruxd.state import articles, meta, search
from cruxd.state.database import Database, to_json
from cruxd.state.inferability import ResolvedQuestion
from cruxd.state.records.benchmark import Resolution
from cruxd.state.records.errors import UserError
from cruxd.state.records.world import Article
from cruxd.streams.rows import Row, read_rows

MAX_QUESTIONS = 5_000
_MAX_CHARACTERS = 20_000  # of a question and its description, which every prompt repeats
_COLUMNS = ("question", "outcome", "resolution_date")
_DESCRIBING = ("description", "background", "resolution_criteria")
_OUTCOMES: dict[str, Resolution] = {
    **dict.fromkeys(("Yes", "true", "1", "1.0"), "Yes"),
    **dict.fromkeys(("No", "false", "0", "0.0"), "No"),
}


def read_questions(path: Path) -> list[ResolvedQuestion]:
    lines: dict[tuple[str, str], int] = {}
    found: list[ResolvedQuestion] = []
    for row in read_rows(path, _COLUMNS):
        subject = _subject(row)
        if (first := lines.setdefault((subject.id, subject.question), row.line)) != row.line:
            raise row.error(f"line {first} has the same question; remove one, or give each an id")
        if len(found) == MAX_QUESTIONS:
            raise row.error(f"over the limit of {MAX_QUESTIONS:,} questions; split the file")
        found.append(subject)
    if not found:
        raise UserError(f"{path} is empty; list at least one question")
    return found


def _subject(row: Row) -> ResolvedQuestion:
    question = row.text("question")
    description = "\n\n".join(filter(None, map(row.optional_text, _DESCRIBING)))
    if len(question) + len(description) > _MAX_CHARACTERS:
        raise row.error(f"its text is over the limit of {_MAX_CHARACTERS:,} characters; shorten it")
    if (outcome := row.optional_choice("outcome", list(_OUTCOMES))) is None:
        raise row.error("it has no outcome; give Yes or No, or remove the question")
    return ResolvedQuestion(
        kind="file",
        id=row.optional_text("id") or hashlib.sha256(question.encode()).hexdigest()[:12],
        question=question,
        description=description,
        planned_end=row.optional_time("planned_end"),
        outcome=_OUTCOMES[outcome],
        resolved_at=row.time("resolution_date"),
    )


def load_news(db: Database, news: Sequence[Article]) -> None:
    """Fill a new database. One that holds this news already is left as it is."""
    facts = [(article.seen_at, article.url) for article in news]
    digest = "news " + hashlib.sha256(to_json(facts).encode()).hexdigest()
    if meta.get(db, "tape") == digest:
        return
    if meta.get(db, "tape") or search.newest_id(db):
        raise UserError(
            f"{db.path} holds other news already; choose a new file, or leave out --tape to use it"
        )
    with db.transaction():
        articles.add(db, news)
        meta.put(db, "tape", digest)  # so that no replay is played into it
        meta.put(db, "clock", news[-1].seen_at)
