"""A study in the whole daemon, through crashes and a reload."""

import msgspec
import pytest

from cruxd.daemon.reload import reload
from cruxd.offline.demo import START
from cruxd.results.status import gather
from cruxd.sandbox.world import World
from cruxd.state import chain
from cruxd.state.records.times import DAY, HOUR, format_day, format_time
from tests.support.shell import write_config
from tests.support.simulated_daemon import GENERATORS, simulated_daemon


def given(value):
    """TOML has no null."""
    if isinstance(value, dict):
        return {key: given(each) for key, each in value.items() if each is not None}
    return [given(each) for each in value] if isinstance(value, list | tuple) else value


@pytest.mark.parametrize(("dollars", "opened"), [(100, 3), (0.2, 2)])
async def test_it_opens_nothing_after_its_last_day_and_ends_within_its_total(
    tmp_path, dollars, opened
):
    study = {"models": GENERATORS, "score": "share", "dollars": dollars}
    study["last_day"] = format_day(START + DAY)
    tables = {"windows": {"days": 3, "min_days": 2, "per_day": 1, "min_articles": 0}}
    async with simulated_daemon(World(1, START, 9, 5), tmp_path / "s.db", 12 * HOUR) as sim:
        price = {"input_price": 0.5, "output_price": 0.5}
        tables["models"] = [given(msgspec.to_builtins(m)) | price for m in sim.config.models]
        sim.configure(study=study, **tables)
        await sim.start()
        sim.db.connection.dies_at = "INSERT INTO windows", 2
        await sim.work()
        await sim.start()
        await sim.run_until(START + DAY)
        sim.configure(study=study | {"last_day": format_day(START + 2 * DAY)}, **tables)
        path = write_config(tmp_path / "c.toml", given(msgspec.to_builtins(sim.config)))
        reload(sim.daemon.ctx, path)
        for day in (2, 3, 9):
            await sim.run_until(START + day * DAY - HOUR)
            await sim.crash()
            await sim.start()
        status = gather(sim.db)
        assert chain.first_fault(sim.db) is None
    starts = [window["window_start"] for window in sim.view("window_scores")]
    assert len(starts) == opened and max(starts) < format_time(START + 3 * DAY)
    assert [row["event"] for row in sim.view("study_history")] == ["sealed", "amended", "ended"]
    (progress,) = sim.view("study_progress")
    spent = sum(call["dollars"] for call in sim.view("model_calls"))
    assert 0 < progress["spent_dollars"] == pytest.approx(spent) and spent <= dollars
    assert progress["final"] == opened and status.study.stage == "ended" and not status.coming
