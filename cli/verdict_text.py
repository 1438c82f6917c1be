"""How the correcting commands read and write verdicts."""

from cruxd.agents.evidence import read_stamp
from cruxd.agents.replies import FailedCheck
from cruxd.scoring.proportions import wilson_interval
from cruxd.state.records.benchmark import Resolution, Verdict
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import Instant, format_time

RESOLUTIONS: dict[str, Resolution | None] = {"yes": "Yes", "no": "No", "unresolvable": None}


def event_time(text: str) -> Instant:
    """Read an event's time. A bare date is refused: as midnight it would score wrong hours."""
    try:
        stamp = read_stamp(text, "stated")
    except FailedCheck:
        stamp = None
    if stamp is None or stamp.precision == "date_only":
        raise UserError(
            f"{text[:100]!r} is not a date with an hour; write it as 2026-01-31T09:00:00Z, "
            "using the first report's time if the event's own is unknown"
        )
    return stamp.at


def in_words(verdict: Verdict | None) -> str:
    if verdict is None:
        return "no verdict"
    if verdict.resolved_at is None:
        return f"unresolvable ({verdict.failure})" if verdict.failure else "unresolvable"
    deadline = " (the deadline)" if verdict.at_deadline else ""
    return f"{verdict.resolution} at {format_time(verdict.resolved_at)}{deadline}"


def rate(agreed: int, total: int) -> str | None:
    if (interval := wilson_interval(agreed, total)) is None:
        return None
    low, high = interval
    return f"{agreed:,} of {total:,} ({agreed / total:.1%}; 95% interval {low:.1%} to {high:.1%})"
