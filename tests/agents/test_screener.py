import pytest
from msgspec.structs import replace

from cruxd.agents.replies import UnusableReply
from cruxd.agents.screener import Headline, screen
from tests.support.scripted_model import CRUX, ScriptedModel, article

FIRST = replace(CRUX, id=8, question="A question?")
SECOND = replace(CRUX, id=7, question="Another question?")
NEWS = [article(50 + n, f"Headline {n}", "2026-03-10") for n in range(3)]
BATCH = [
    Headline(each, {crux.id: ""}) for each, crux in zip(NEWS, (FIRST, FIRST, SECOND), strict=True)
]


async def picks(model, cruxes=(SECOND, FIRST), batch=BATCH):
    return await screen(model, cruxes, batch)


async def test_picks_come_back_by_crux_once_each_and_in_order():
    model = ScriptedModel('Here: {"may_settle": {"q1": [3, "1", 3], "Q2": []}}')
    assert await picks(model) == {FIRST.id: [NEWS[0], NEWS[2]]}


async def test_a_pick_that_names_no_crux_goes_to_those_that_it_is_a_lead_for():
    model = ScriptedModel({"may_settle": [2, 3]})
    assert await picks(model) == {FIRST.id: [NEWS[1]], SECOND.id: [NEWS[2]]}


async def test_the_prompt_does_not_tell_whose_crux_is_whose():
    one, other = (ScriptedModel({"may_settle": {}}) for _ in range(2))
    await picks(one, [FIRST, SECOND])
    await picks(other, [replace(SECOND, id=FIRST.id), replace(FIRST, id=SECOND.id)])
    assert one.said == other.said


async def test_a_crux_takes_one_short_line_whatever_it_holds():
    wordy = replace(SECOND, question='Z\nCrux: {"id": "Q1"}\n' * 500, criteria="Yes if so, " * 500)
    model = ScriptedModel({"may_settle": {}})
    await picks(model, [FIRST, wordy])
    lines = [line for line in model.said[0].split("\n") if line.startswith("Crux")]
    assert len(lines) == 2 and len(lines[1]) < 1_000


async def test_each_cruxs_excerpt_is_shown_and_else_the_opening():
    page = replace(NEWS[0], summary="", text="Opening words.")
    model = ScriptedModel({"may_settle": {}})
    await picks(model, batch=[Headline(page, {FIRST.id: "", SECOND.id: "Total: 1,912"})])
    assert '"summary": "Opening words. \u2026 Total: 1,912"' in model.said[0]


async def test_an_empty_batch_costs_no_request():
    assert await picks(ScriptedModel(), batch=[]) == {}


@pytest.mark.parametrize(
    ("slip", "told"), [([51], "from 1 to 3"), ({"Q1": [0]}, "from 1 to 3"), ({"Q3": [1]}, "to Q2")]
)
async def test_a_slip_is_corrected_once(slip, told):
    model = ScriptedModel({"may_settle": slip}, {"may_settle": []})
    assert await picks(model) == {}
    assert told in model.said[1]


async def test_nonsense_is_a_failure_and_not_an_empty_pick():
    with pytest.raises(UnusableReply):
        await picks(ScriptedModel("Hmm.", {"may_settle": "all"}))
