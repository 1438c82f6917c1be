"""A review's answers as JSON lines, so that it can be resumed, and published."""

import codecs
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from cruxd.state.meta import Mode
from cruxd.state.records.benchmark import Resolution
from cruxd.state.records.errors import UserError

_MAX_BYTES = 2**26


class ReviewAnswer(Struct, frozen=True, kw_only=True):
    """One answer. It names no generator, so that a reviewer who opens the file stays blind."""

    mode: Mode
    seed: int
    only_resolver: str | None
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
        with path.open("a+b") as file:
            file.seek(0)
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise _unwritable(path, error) from None
    if len(content) > _MAX_BYTES:
        raise UserError(f"{path} is too large to hold a review; choose another --answers")
    found = []
    for number, line in enumerate(content.removeprefix(codecs.BOM_UTF8).splitlines(), start=1):
        try:
            found += [msgspec.json.decode(line, type=ReviewAnswer)] if line.strip() else []
        except ValueError:
            raise UserError(
                f"{path}, line {number}: this is not an answer as cruxd review writes them "
                "(JSON lines in UTF-8); remove the line, or choose another --answers"
            ) from None
    return found


def add_answer(path: Path, answer: ReviewAnswer) -> None:
    try:
        with path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            if file.read() not in (b"", b"\n"):  # an editor has dropped the last line's end
                file.write(b"\n")
            file.write(msgspec.json.encode(answer) + b"\n")
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> UserError:
    return UserError(f"cannot write {path}: {error.strerror or error}; choose another --answers")
