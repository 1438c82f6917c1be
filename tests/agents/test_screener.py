import pytest

from cruxd.agents.replies import UnusableReply
from cruxd.agents.screener import screen
from tests.support.scripted_model import CRUX, ScriptedModel, article

BATCH = [article(50 + n, f"Headline {n}", "2026-03-10") for n in range(3)]


async def test_picks_come_back_once_each_and_in_order():
    model = ScriptedModel('Here: {"may_settle": [3, "1", 3]}')
    assert await screen(model, CRUX, BATCH) == [BATCH[0], BATCH[2]]


async def test_an_empty_batch_costs_no_request():
    assert await screen(ScriptedModel(), CRUX, []) == []


async def test_a_slip_is_corrected_once():
    model = ScriptedModel({"may_settle": [51]}, {"may_settle": []})
    assert await screen(model, CRUX, BATCH) == []
    assert "from 1 to 3" in model.said[1]


async def test_nonsense_is_a_failure_and_not_an_empty_pick():
    with pytest.raises(UnusableReply):
        await screen(ScriptedModel("Hmm.", {"may_settle": "all"}), CRUX, BATCH)
