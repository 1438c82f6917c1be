import json

from cruxd.agents.templates import builtin
from cruxd.offline.backtest.replies import prompt_of, score_reply
from cruxd.offline.backtest.run import open_backtest
from cruxd.state import backtests, windows
from cruxd.state.files import open_for_writing
from tests.support import tapes
from tests.support.judged_week import FUNDING


async def test_a_reply_made_elsewhere_gets_the_score_that_it_had_live(judged):
    await judged.run_week()
    live, template = judged.crux("ada"), builtin("generator")
    request = json.loads(judged.column("SELECT request FROM model_calls ORDER BY call_id")[0])
    with open_for_writing(judged.path) as db:
        backtests.convert(db, [1])
        window = windows.get(db, 1)
        assert prompt_of(db, window, template) == tuple(m["content"] for m in request["messages"])
        async with open_backtest(db, tapes.config(**judged.tables())) as ctx:
            _, verdict, score = await score_reply(ctx, window, template, tapes.answer(FUNDING).text)
            assert (verdict.resolution, len(verdict.citations), score.kl) == ("Yes", 1, live["kl"])
            crux, verdict, score = await score_reply(ctx, window, template, "No idea.")
            assert (crux.status, verdict, score.kl) == ("invalid", None, 0)
