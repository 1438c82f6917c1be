import pytest
from msgspec.structs import replace

from cruxd.offline import replay
from cruxd.state.files import open_for_writing
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY, HOUR, MINUTE, format_time
from cruxd.streams.tapes.reader import read_tape
from tests.support.dam_tape import write_tape
from tests.support.tapes import (
    START,
    answer,
    article,
    config,
    market,
    model,
    play,
    readings,
    step,
    tape,
    view,
    window,
)


@pytest.mark.parametrize(
    "change",
    [
        {"prices": readings(price=lambda time: 0.9 if time == START else 0.4)},
        {"news": [article("Arden delays the vote", START)]},
    ],
    ids=["one price", "one headline"],
)
async def test_a_corrected_tape_is_not_answered_with_the_old_scores(db, change):
    parts = {"windows": [window()], "news": [article("Arden votes", START)]}
    await play(db, tape(**parts), until=START)
    with pytest.raises(UserError, match="before it was changed"):
        await play(db, tape(**parts | change))


@pytest.mark.parametrize("before_midnight", [0, 30 * MINUTE])
async def test_a_closure_frees_its_event_for_the_very_next_draw(db, before_midnight):
    closing, heir = market(closed_at=START - before_midnight), market(1, event_id="e0")
    prices = readings() + readings(heir.id, first=START - 2 * DAY)
    await play(db, tape([closing, heir], prices), until=START)
    found = view(db, "window_scores", "market_id")
    assert found[closing.id]["void_reason"] == "market_closed"
    assert found[heir.id]["window_start"] == format_time(START)


async def test_playing_a_day_at_a_time_changes_nothing(db, tmp_path, monkeypatch):
    markets = [market(), market(1, closed_at=START + 5 * HOUR + MINUTE), market(2)]
    gap = range(START, START + DAY, HOUR)
    hourly = readings(price=step(START + HOUR)) + readings("m1") + readings("m2", skip=gap)
    recorded = tape(markets, [replace(each, time=each.time + MINUTE) for each in hourly])
    settings = config(windows={"days": 7})
    await play(db, recorded, settings)
    monkeypatch.setattr(replay, "_needs_every_hour", lambda *_: True)
    with open_for_writing(tmp_path / "hourly.db", "replay") as other:
        await play(other, recorded, settings)
        for name in ("window_scores", "window_changes", "market_choices", "prices"):
            assert view(db, name) == view(other, name)
    endings = {row["void_reason"] or row["status"] for row in view(db, "window_scores")}
    assert endings >= {"final", "market_closed", "price_gap"}


@pytest.mark.parametrize("windows", [[window(), window("m1")], None], ids=["recorded", "drawn"])
async def test_the_budget_caps_a_whole_replay_and_costs_no_model_a_window(db, judged, windows):
    judged.host.add("ada", lambda _: answer())
    recorded = tape([market(), market(1)], windows=windows)
    models = [model("ada", judged.url)]
    if windows:
        with pytest.raises(UserError, match="budget of 1 calls is spent, so the replay stopped"):
            await play(db, recorded, config(models=models, budget={"calls": 1}))
        assert judged.host.requests == 1
    rules = {"min_articles": 0, "per_day": 1, "days": 7}
    settings = config(models=models, windows=rules, budget={"calls": 2, "days": 1})
    await play(db, recorded, settings, until=START)
    expected = ["open"] * (2 if windows else 1)
    assert [row["status"] for row in view(db, "crux_scores")] == expected
    assert judged.host.requests == len(expected)


def test_a_tape_keeps_the_digest_that_the_first_release_stored(tmp_path):
    recorded = read_tape(write_tape(tmp_path / "tape"))
    stored = "01607c596cf4c25d1b8408c53ccec649016b3c19d935e00c9da7428116bf71b0"
    assert replay.digest_of(recorded) == stored
    briefed = [replace(each, brief=()) for each in recorded.windows]
    assert replay.digest_of(replace(recorded, windows=briefed)) != stored
