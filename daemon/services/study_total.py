"""Holds a study to its total. Unlike `[budget]`, it does not roll, and nothing may overrun it."""

from dataclasses import dataclass

from cruxd.results.output.wording import money
from cruxd.state import studies
from cruxd.state.calls import Attribution
from cruxd.state.database import Database
from cruxd.state.records.errors import OverBudget
from cruxd.state.records.study import StudySettings

# Without these a window is lost. A probe is what ends a model's pause.
_ESSENTIAL = ("generate", "close", "verify", "probe")


@dataclass(frozen=True)
class WindowNeeds:
    """In dollars, with a margin."""

    whole: float
    to_finish: float  # its closing runs and its verifier
    dearest_call: float  # a call is made only if the most that it could cost is left


def can_open(db: Database, study: StudySettings, needs: WindowNeeds) -> bool:
    """Open windows are priced as today's, since their own reservations may have been too low."""
    owed = sum(
        max(needs.whole - spent, needs.to_finish)
        for spent in studies.unverified_spending(db, study.name)
    )
    return _left(db, study) - owed >= needs.whole + needs.dearest_call


def allow(
    db: Database, study: StudySettings, needs: WindowNeeds, attribution: Attribution, dollars: float
) -> None:
    """Raise OverBudget unless a call that can cost this much may be made."""
    window_id = attribution.charged_window_id
    if window_id is not None and not studies.includes(db, study.name, window_id):
        return
    kept_back = 0.0
    if attribution.purpose not in _ESSENTIAL:
        waiting = len(studies.unverified_spending(db, study.name))
        kept_back = waiting and waiting * needs.to_finish + needs.dearest_call
    if _left(db, study) - kept_back < dollars:
        raise OverBudget(
            f"the study's total of {money(study.dollars)} cannot cover this call; "
            "raising dollars under [study] amends it"
        )


def _left(db: Database, study: StudySettings) -> float:
    return study.dollars - studies.tally(db, study.name).spent_dollars
