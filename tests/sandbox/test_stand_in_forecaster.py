from cruxd.agents import forecaster
from cruxd.agents.forecaster import Question
from cruxd.agents.llm.chat import Reply
from cruxd.sandbox import stand_ins, stories
from cruxd.sandbox.model_host import Prompt
from cruxd.sandbox.world import Closure, World
from cruxd.state.records.times import DAY, MINUTE
from tests.support.scripted_model import WINDOW, article

QUESTION = Question(text="Will Veltonia open the northern canal?", today=WINDOW.start)


class StandIn:
    def chat(self, template, instructions, tools=()):
        return self

    async def say(self, text):
        return Reply(stand_ins.forecaster(Prompt(said=[text])).text)


async def belief(*titles, cue=stories.PIVOTAL_CUES[0]):
    news = [article(n, title, "2026-02-20", summary=cue) for n, title in enumerate(titles)]
    reply = await forecaster.forecast(StandIn(), QUESTION, news)
    return forecaster.read_probabilities(reply).probability


async def test_it_weighs_the_rulings_on_its_own_market():
    preview, approval = (
        f"Veltonia Senate {verb} canal funding" for verb in ("to rule on", "approves")
    )
    assert await belief() == await belief("Dormark Senate approves canal funding") == 0.5
    assert await belief("Veltonia Senate rejects canal funding") < 0.5
    minor = await belief(preview, approval, cue=stories.MINOR_CUES[0])
    assert 0.5 < minor < await belief(approval) < await belief(preview, approval)


def test_with_endings_markets_resolve_at_their_planned_end():
    start = WINDOW.end
    world = World(1, start, 75, 20, endings=True)
    ends = {market.id: market.end for market in world.markets}
    on_time = [
        each
        for each in world.happenings
        if isinstance(each, Closure) and each.at == ends[each.market_id] + 30 * MINUTE
    ]
    assert len(on_time) == 6
    assert all(each.at > start + 40 * DAY for each in on_time)
