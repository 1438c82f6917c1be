import pytest

from cruxd.sandbox import stand_ins
from cruxd.sandbox.model_host import ModelResponse
from cruxd.state import schedule
from cruxd.state.records.jobs import Job
from tests.support.judged_week import EVENT, OPEN, judge, resolved

SCREENED_FOR = "SELECT crux_id FROM calls WHERE purpose = 'screen'"


async def test_a_shared_call_is_the_windows_and_ends_an_older_releases_failures(judged):
    async with judged.running():
        await judged.open()
        db = judged.db
        schedule.failed(db, Job("screen", 2), 0, 0, "it was down")
        judged.report()
        await judged.go_to(EVENT)
        assert (judged.verdict(), judged.verdict("bo")) == (resolved("Yes", EVENT), OPEN)
        assert set(db.column(SCREENED_FOR)) == {None}
        shares = db.column("SELECT calls FROM crux_costs WHERE purpose = 'screen'")
        assert shares == [len(db.column(SCREENED_FOR)) / 2] * 2
        assert schedule.of_kinds(db, "screen") == []


@pytest.mark.parametrize(
    "refusal", [ModelResponse("I will not."), ModelResponse(failure="bad_request")]
)
async def test_a_crux_that_the_screener_refuses_does_not_delay_another(judged, refusal):
    judged.questions["bo"] = judged.questions["ada"].replace("?", ", or else?")

    def touchy(prompt):
        return refusal if "or else" in prompt.said[0] else stand_ins.screener(prompt)

    judged.host.add("judge", judge(screener=touchy))
    async with judged.running():
        await judged.open()
        judged.report()
        await judged.go_to(EVENT)
        assert (judged.verdict(), judged.verdict("bo")) == (resolved("Yes", EVENT), OPEN)
        assert schedule.of_kinds(judged.db, "screen") == []
