import pytest
import structlog

from cruxd.daemon.runtime.logs import RepeatFilter
from cruxd.state.records.clock import VirtualClock

FAILURE = {"event": "job_failed", "level": "warning", "error": "down", "window": 1, "model": "a"}


def shown(fold, **changes):
    try:
        return fold(None, "", FAILURE | changes)
    except structlog.DropEvent:
        return None


def test_a_repeated_error_is_shown_once_in_ten_minutes_with_its_count():
    fold = RepeatFilter(clock := VirtualClock(0))
    assert shown(fold, retry="soon")
    clock.time = 599
    assert not shown(fold, retry="later") and not shown(fold, retry="later still")
    clock.time = 600
    assert shown(fold)["repeats"] == 2
    clock.time = 1  # set back
    assert "repeats" not in shown(fold)


@pytest.mark.parametrize("field", ["window", "market", "crux", "model", "error", "job", "unheard"])
def test_no_other_fact_is_hidden(field):
    fold = RepeatFilter(VirtualClock(0))
    assert shown(fold) and shown(fold, **{field: 2}) and shown(fold, **{field: 3})


def test_only_failures_are_folded():
    fold = RepeatFilter(VirtualClock(0))
    assert shown(fold, level="info") and shown(fold, level="info")
    void = {"event": "window_void", "level": "warning"}
    assert fold(None, "", void) and fold(None, "", void)
