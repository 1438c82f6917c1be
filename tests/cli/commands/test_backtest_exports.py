"""A back-test that was made long after its source, and left some of its windows out."""

import pytest
from msgspec.structs import replace

from cruxd.state import markets
from cruxd.state.records.times import DAY, YEAR
from tests.cli.commands.test_backtest import OUT, backtest, configure
from tests.cli.commands.test_release import rows
from tests.support import tapes
from tests.support.judged_week import APPROVED, CLOSING, EVENT
from tests.support.shell import query
from tests.support.tapes import FINAL, START


@pytest.fixture
async def late(judged, monkeypatch):
    async with judged.running():
        await judged.open(0)
        await judged.open(1)
        await judged.go_to(START + DAY)
        closed = replace(tapes.market(1), closed_at=START + DAY, outcome="Yes")
        markets.save(judged.db, [closed], START + DAY)
        await judged.go_to(CLOSING, FINAL)
    assert judged.statuses() == ["final", "market_closed"]
    judged.publisher.publish("elsewhere", judged.article(APPROVED, EVENT, published_at=EVENT))
    configure(judged, asknews=judged.outside())
    monkeypatch.setattr("cruxd.offline.backtest.calls.system_time", lambda: FINAL + 6 * YEAR)
    assert (await backtest(judged)).status == 0
    return judged


async def export(judged, file_format, *options):
    ran = await judged.cruxd("export", "--db", OUT, "--format", file_format, "--out", "x", *options)
    assert ran.status == 0, ran.err


@pytest.mark.parametrize("as_of", [False, True])
async def test_it_is_released_with_its_board(late, as_of):
    (head,) = query(OUT, "SELECT ledger_head FROM provenance")[0].values()
    await export(late, "release", *["--as-of", head] * as_of)
    assert (await late.cruxd("verify", "--release", "x", "--head", head)).status == 0
    stored = query(OUT, "SELECT * FROM standings ORDER BY board, model")
    assert rows(late.path.with_name("x"), "standings") == stored


async def test_its_tape_replays_to_the_same_board(late):
    await export(late, "tape")
    late.path.with_name("cruxd.toml").unlink()
    ran = await late.cruxd("replay", "x", "--db", "again.db")
    assert ran.status == 0, ran.err
    board = query(OUT, "SELECT * FROM boards")
    assert query("again.db", "SELECT * FROM boards") == board and len(board) == 3
