"""Several cruxes of one model in one window, from the draw to the boards."""

import itertools

import msgspec
import pytest

from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.server import serve
from cruxd.state import chain, invariants
from cruxd.state.records.times import DAY, HOUR
from tests.support.tapes import START, answer, config, model, play, tape, view, window


@pytest.fixture
async def host():
    host, numbers = ModelHost(), itertools.count()
    host.add("a", lambda _: answer(f"Does the senate vote on toll {next(numbers)}?"))
    async with serve(host) as host.url:
        yield host


def sampled(host, samples, **more):
    return config(models=[model("a", host.url) | {"samples": samples} | more])


async def test_each_sample_is_a_call_of_its_own_and_a_new_number_binds_new_windows(db, host):
    two = tape(windows=[window(), window(start=START + DAY)])
    await play(db, two, sampled(host, 3), START + HOUR)
    await play(db, two, sampled(host, 2), START + DAY + HOUR)
    rows = view(db, "crux_scores")
    assert [(r["window_id"], r["sample"]) for r in rows] == [(1, 1), (1, 2), (1, 3), (2, 1), (2, 2)]
    assert len({row["question"] for row in rows}) == 5
    first, second = db.column("SELECT calls FROM reservations")
    assert first == pytest.approx(1.5 * second)
    assert view(db, "scoreboard_live")[0]["n"] == 2
    assert not list(invariants.broken_rules(db))
    assert chain.first_fault(db) is None
    db.execute("UPDATE sample_counts SET samples = 4 WHERE samples = 3")
    assert [subject for subject, _ in invariants.broken_rules(db)] == ["window 1, model a"]
    assert "number of the model's samples" in chain.first_fault(db)


async def test_an_unusable_sample_is_not_asked_again(db, host):
    replies = [ModelResponse("No."), answer()]
    host.add("a", lambda _: replies.pop())
    await play(db, tape(windows=[window()]), sampled(host, 2), START + 2 * HOUR)
    assert sorted(row["status"] for row in view(db, "crux_scores")) == ["invalid", "open"]


@pytest.mark.parametrize(
    "fixed",
    [{"temperature": 0}, {"extra_body": {"seed": 7}}, {"extra_body": {"config": {"topK": 1}}}],
)
def test_options_that_fix_the_reply_are_refused(fixed):
    entry = model("a", "http://127.0.0.1:1") | fixed
    config(models=[entry])
    with pytest.raises(msgspec.ValidationError, match="all samples the same"):
        config(models=[entry | {"samples": 2}])
