"""How far each study has come. It tells nothing of the scores."""

import json
from typing import Any, Literal, TypeAlias

from msgspec import Struct, to_builtins
from msgspec.structs import asdict

from cruxd.results.output.wording import counted, money, time_or_none
from cruxd.state import meta, studies, windows
from cruxd.state.database import Database
from cruxd.state.records.study import StudySettings
from cruxd.state.records.times import Instant, format_day, format_time
from cruxd.state.studies import Record, Seen, Tally

# Windows still open; the last of them are running; the planned tests are in the report.
Stage: TypeAlias = Literal["opening", "finishing", "ended"]

_SEEN: dict[Seen, str] = {
    "nothing": "before any of its windows opened",
    "provisional": "when provisional scores could be seen",
    "final": "when the scores of {windows} could be seen",
    "tests": "when the planned tests could already be seen",
}


class Progress(Struct, frozen=True, kw_only=True):
    terms: StudySettings  # as last amended
    stage: Stage
    tally: Tally
    seal: Record
    amendments: list[Record]
    end: Record | None
    due_at: Instant | None  # when it should end; unknown while windows still open

    def summary(self) -> str:
        terms, tally = self.terms, self.tally
        stage = f"windows open until {terms.last_day}"
        if self.end:
            stage = f"ended on {format_day(self.end.at)}"
        elif self.due_at:
            stage = f"no more windows open, and the tests are due on {format_day(self.due_at)}"
        amended = f"; {counted(len(self.amendments), 'amendment')}" if self.amendments else ""
        return (
            f"{stage}; {counted(tally.opened, 'window')} opened, {tally.final:,} final, "
            f"{tally.void:,} void; {money(tally.spent_dollars)} of {money(terms.dollars)} "
            f"spent{amended}"
        )

    def as_data(self) -> dict[str, Any]:
        """Spelled out, since these names are a contract."""
        return {
            **to_builtins(self.terms),
            "stage": self.stage,
            **asdict(self.tally),
            "sealed_at": format_time(self.seal.at),
            "seal_hash": self.seal.hash,
            "due_at": time_or_none(self.due_at),
            "ended_at": time_or_none(self.end.at if self.end else None),
            "amendments": [
                {"at": format_time(each.at), "changes": each.changes, "seen": each.seen}
                for each in self.amendments
            ],
        }


def progress(db: Database, name: str | None = None) -> Progress | None:
    """Of the study with this name, or else of the newest. None if there is no such study."""
    name = name or next(reversed(studies.names(db)), "")
    if not (records := studies.history(db, name)):
        return None
    last = records[-1]
    stage: Stage = "ended" if last.event == "ended" else "opening"
    due_at = None
    if stage == "opening" and meta.now(db) >= last.terms.closes_at:
        own = set(studies.window_ids(db, name))
        finals = (w.rules.final_at(w.end) for w in windows.unfinished(db) if w.id in own)
        stage, due_at = "finishing", max(finals, default=last.terms.closes_at)
    return Progress(
        terms=last.terms,
        stage=stage,
        tally=studies.tally(db, name),
        seal=records[0],
        amendments=[record for record in records if record.event == "amended"],
        end=last if stage == "ended" else None,
        due_at=due_at,
    )


def describe(amendment: Record) -> str:
    """A sentence that says what changed, and whether results could be seen by then."""
    seen = _SEEN[amendment.seen].format(windows=counted(amendment.final_windows, "final window"))
    changes = "; ".join(
        f"{key} from {_value(old)} to {_value(new)}"
        for key, (old, new) in amendment.changes.items()
    )
    return f"Amended at {format_time(amendment.at)}, {seen}: {changes}."


def _value(value: object) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)
