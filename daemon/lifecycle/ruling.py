"""Puts a verdict in force. Its score follows in the same transaction."""

import structlog

from cruxd.results.window_scores import rescore
from cruxd.state import cruxes, schedule, verdicts, windows
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Verdict
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import Instant, format_time
from cruxd.state.verdicts import Stage

log = structlog.get_logger()


def rule(
    db: Database, crux: StoredCrux, verdict: Verdict, stage: Stage, author: str, now: Instant
) -> None:
    """For a final window, the caller ranks again once it has made all of its rulings."""
    before = verdicts.in_force(db, crux.id)
    with db.transaction():
        status = verdicts.add(db, crux.id, verdict, stage, author, now)
        if stage != "interim":
            cruxes.close(db, crux.id, now)
            for job in Job("close", crux.id), Job("gap", crux.id):  # a correction ends the retries
                schedule.forget(db, job)
        score = rescore(db, windows.get(db, crux.window_id), now)[crux.id]
    if before and agree(before.verdict, verdict):
        return
    about = {
        **crux.log_fields(),
        "status": status,
        "resolution": verdict.resolution,
        "resolved_at": verdict.resolved_at and format_time(verdict.resolved_at),
        "failure": verdict.failure,
        "kl": round(score.kl, 6),
        "stage": stage,
        "author": author,
    }
    if before:
        log.info("verdict_superseded", **about)
    else:
        log.info("crux_resolved", **about)


def agree(one: Verdict, other: Verdict) -> bool:
    return (one.resolution, one.resolved_at) == (other.resolution, other.resolved_at)
