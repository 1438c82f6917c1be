"""An operator's verdict. No closing run, verifier or re-resolve changes it afterwards."""

from typing import Literal, TypeAlias

from msgspec import Struct

from cruxd.daemon.lifecycle.resolution import rule
from cruxd.daemon.runtime.inbox import Request
from cruxd.results.standings import rank
from cruxd.state import cruxes, scores, verdicts, windows
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Failure, Resolution, Rule, Verdict
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import Instant, floor_day, format_day, format_time

# The other rules follow from the label and the time.
NamedRule: TypeAlias = Literal["yes_state", "yes_deadline"]


class Override(Request, frozen=True, kw_only=True):
    crux_id: int
    resolution: Resolution | None
    at: Instant | None = None  # for a No, its deadline if None
    rule: NamedRule | None = None
    failure: Failure | None = None
    author: str = ""
    reason: str = ""


class Overridden(Struct, frozen=True):
    before: Verdict | None
    after: Verdict
    kl_before: float | None
    kl_after: float


def apply_override(db: Database, request: Override, now: Instant) -> Overridden:
    crux = cruxes.get(db, request.crux_id)
    verdict = verdict_for(request, crux, now)
    before = verdicts.in_force(db, crux.id)
    score_before = scores.of_window(db, crux.window_id).get(crux.id)
    rule(db, crux, verdict, "override", request.author, now)
    if windows.get(db, crux.window_id).status == "final":
        rank(db)
    return Overridden(
        before.verdict if before else None,
        verdict,
        score_before.kl if score_before else None,
        scores.of_window(db, crux.window_id)[crux.id].kl,
    )


def verdict_for(request: Override, crux: StoredCrux, now: Instant) -> Verdict:
    """Held to the same dates as the resolver's verdicts. Raises UserError."""
    if not crux.usable:
        why = f" ({crux.fault})" if crux.fault else ""
        raise UserError(
            f"crux {crux.id} is {crux.status}{why}, so it has no verdict to correct; choose another"
        )
    if request.rule and request.resolution != "Yes":
        raise UserError(f"the rule {request.rule} is for a Yes; leave out --rule")
    if request.rule == "yes_deadline" and request.at is not None:
        raise UserError("a Yes because nothing happened falls at the deadline; leave out --at")
    if request.resolution is None:
        if request.at is not None:
            raise UserError("an unresolvable crux has no time; leave out --at")
        return Verdict(resolution=None, failure=request.failure, reason=request.reason)
    if request.failure:
        raise UserError("only an unresolvable crux has a kind of failure; leave out --failure")
    deadline = crux.anonymous().deadline
    at = _checked_time(request, crux.start, deadline, now)
    how: Rule = request.rule or "yes_event"
    if request.resolution == "No":
        how = "no_deadline" if at == deadline else "no_irreversible"
    return Verdict(
        resolution=request.resolution,
        resolved_at=at,
        rule=how,
        precision="deadline" if how in ("no_deadline", "yes_deadline") else "stated",
        reason=request.reason,
    )


def _checked_time(request: Override, start: Instant, deadline: Instant, now: Instant) -> Instant:
    at = request.at
    if at is None:
        if request.resolution == "Yes" and request.rule != "yes_deadline":
            raise UserError("a Yes needs the time at which its event became public; give --at")
        if deadline > now:
            raise UserError(
                f"it is stamped at the deadline, {format_time(deadline)}, which has not come; "
                "wait, or give with --at the time at which an event settled it"
            )
        return deadline
    if at > deadline:
        raise UserError(
            f"{format_time(at)} is past the crux's deadline, {format_time(deadline)}; "
            "check the time: an event that late makes it a No"
        )
    if at > now:
        raise UserError(f"{format_time(at)} is in the future; it is {format_time(now)}, in UTC")
    if at < floor_day(start):
        raise UserError(
            f"{format_time(at)} is before the window's first day, {format_day(start)}; "
            "check the time: an event that early does not count"
        )
    return at
