import pytest

from cruxd.state import schedule
from cruxd.state.records.jobs import Job


@pytest.mark.parametrize(
    ("job", "name", "label", "window", "crux"),
    [
        (Job("draw"), "draw", "the draw", None, None),
        (Job("close", 7), "close:7", "closing runs", None, 7),
        (Job("verify", 3), "verify:3", "verifying", 3, None),
        (Job("history", "3:512"), "history:3:512", "price backfill", 3, None),
        (Job("model", "llama:8b"), "model:llama:8b", "llama:8b", None, None),
    ],
)
def test_a_job_keeps_its_stored_name_and_knows_what_it_is_for(job, name, label, window, crux):
    assert (str(job), Job.parse(name)) == (name, job)
    assert (job.label, job.window_id, job.crux_id) == (label, window, crux)


def test_hastening_a_kind_leaves_a_kind_that_merely_starts_like_it(db):
    jobs = Job("draw"), Job("gamma", "closures"), Job("gamma_closures")
    for job in jobs:
        schedule.failed(db, job, 1, 100, "down")
    schedule.hasten_kinds(db, "draw", "gamma")
    assert [schedule.is_due(db, job, 2) for job in jobs] == [True, True, False]
