"""A review's answers as JSON lines, so that it can be resumed, and published."""

from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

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
    found = []
    for number, line in enumerate(read_text(path, _MAX_BYTES).split("\n"), start=1):
        try:
            found += [msgspec.json.decode(line, type=ReviewAnswer)] if line.strip() else []
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{path}, line {number}: this is not an answer as cruxd review writes them "
                f"({error}); remove the line, or choose another --answers"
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
