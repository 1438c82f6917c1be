"""A review's answers as JSON lines, so that it can be resumed, and published."""

from collections import Counter
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from cruxd.results.review import Review
from cruxd.state import methods
from cruxd.state.database import Database
from cruxd.state.meta import Mode
from cruxd.state.records.benchmark import Resolution
from cruxd.state.records.errors import UserError
from cruxd.streams.encoding import read_text

Order: TypeAlias = Literal["random", "influence"]

_MAX_BYTES = 2**26


class ReviewAnswer(Struct, frozen=True, kw_only=True):
    """One answer. It names no generator, so that a reviewer who opens the file stays blind."""

    mode: Mode
    seed: int
    only_resolver: str | None
    order: Order = "random"
    crux_id: int
    verdict_id: int
    question: str
    resolution: Resolution | None
    resolved_at: str | None
    finding: Literal["right", "wrong_label", "wrong_time", "skipped"]
    right_resolution: Resolution | None = None
    right_resolved_at: str | None = None


def read_answers(path: Path) -> list[ReviewAnswer]:
    """Read the answers. A new file is made now, so that a bad path shows before any work."""
    try:
        path.open("ab").close()
    except OSError as error:
        raise _unwritable(path, error) from None
    return _answers(path)


def read_review(path: Path, db: Database) -> Review:
    """Sum up the answers, which must be about this database's verdicts."""
    answers = list({answer.crux_id: answer for answer in _answers(path)}.values())
    if not answers:
        raise UserError(f"{path} holds no answer; `cruxd review --answers` writes them")
    for answer in answers:
        if methods.question_of(db, answer.verdict_id) != answer.question:
            raise UserError(f"{path} is a review of another database; give another --review")
    found = Counter(answer.finding for answer in answers)
    return Review(
        reviewed=len(answers) - found["skipped"],
        agreed=found["right"],
        right_label=found["right"] + found["wrong_time"],
        skipped=found["skipped"],
        seed=answers[0].seed,
        is_random=all(answer.order == "random" for answer in answers),
        only_resolver=answers[0].only_resolver,
    )


def _answers(path: Path) -> list[ReviewAnswer]:
    found = []
    for number, line in enumerate(read_text(path, _MAX_BYTES).split("\n"), start=1):
        try:
            found += [msgspec.json.decode(line, type=ReviewAnswer)] if line.strip() else []
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{path}, line {number}: this is not an answer as cruxd review writes them "
                f"({error}); remove the line, or choose another file"
            ) from None
    return found


def add_answer(path: Path, answer: ReviewAnswer) -> None:
    """Writes the file anew, since an editor may have saved it in another encoding."""
    lines = read_text(path, _MAX_BYTES).rstrip(), msgspec.json.encode(answer).decode()
    draft = Path(f"{path.resolve()}.unfinished")
    try:
        draft.write_text("".join(f"{line}\n" for line in lines if line), "utf-8")
        draft.replace(path.resolve())
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> UserError:
    return UserError(f"cannot write {path}: {error.strerror or error}; choose another --answers")
