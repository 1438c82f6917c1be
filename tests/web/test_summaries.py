import pytest

from cruxd.web import summaries
from cruxd.web.page import Summary


def test_a_quick_summary_is_current_and_a_slow_one_waits_for_a_refresh(db, monkeypatch):
    facts = {"n": 1}
    summary = Summary(lambda db, now: facts["n"], lambda db: {"share": 6 / facts["n"]})
    monkeypatch.setattr(summaries, "_QUICK_SECONDS", 60)
    kept = summaries.Summaries()
    assert kept.get(db, summary) == {"share": 6}
    monkeypatch.setattr(summaries, "_QUICK_SECONDS", -1)
    facts["n"] = 2
    assert kept.get(db, summary) == {"share": 3}
    facts["n"] = 3
    assert kept.get(db, summary) == {"share": 3}
    kept.refresh(db, summary)
    kept.refresh(db, summary)
    assert (kept.get(db, summary), kept.refreshes) == ({"share": 2}, 1)

    facts["n"] = 0  # a refresh that fails must not leave the old figures on show
    for call in (kept.refresh, kept.get):
        with pytest.raises(ZeroDivisionError):
            call(db, summary)
