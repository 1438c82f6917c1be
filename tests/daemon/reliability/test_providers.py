"""A model's provider refuses, under the whole daemon."""

from itertools import pairwise

from cruxd.offline.demo import START
from cruxd.sandbox import stand_ins
from cruxd.sandbox.model_host import ModelResponse
from cruxd.sandbox.world_player import JUDGE
from cruxd.state.records.times import DAY, HOUR, MINUTE
from tests.support.one_window import FINAL, one_window
from tests.support.simulated_daemon import GENERATORS


def refuse(s, model, refusal, until, then):
    """Returns the times at which the model is asked."""
    times = []

    def respond(prompt):
        times.append(s.sim.time)
        return refusal if s.sim.time < until else then(prompt)

    s.sim.host.add(model, respond)
    return times


async def test_a_rate_limit_is_waited_out_even_across_a_restart(tmp_path):
    async with one_window(tmp_path) as s:
        limit = ModelResponse(failure="rate_limit", retry_after=600)
        times = refuse(s, GENERATORS[0], limit, START + 15 * MINUTE, lambda _: s.answer)
        await s.sim.run_for(MINUTE)
        await s.sim.crash()
        await s.sim.start()
        await s.sim.run_for(HOUR)
        assert times == [START, START + 600, START + 1200]
        assert s.cruxes("status") == ["open", "open"]


async def test_a_generator_with_a_spent_quota_is_left_out_and_the_others_are_scored(tmp_path):
    async with one_window(tmp_path) as s:
        times = refuse(s, GENERATORS[0], ModelResponse(failure="quota"), FINAL, None)
        await s.sim.run_for(2 * HOUR)
        assert times[:2] == [START, START + 30 * MINUTE]  # the rest are probes
        assert all(later - earlier >= 30 * MINUTE for earlier, later in pairwise(times))
        assert "quota is spent" in s.events("crux_missed")[0]["error"]
        await s.ends_well()
        board = {row["model"]: (row["n"], row["missed"]) for row in s.sim.view("scoreboard")}
        assert board == {GENERATORS[0]: (0, 1), GENERATORS[1]: (1, 0)}


async def test_a_resolver_with_a_spent_quota_delays_the_scores_and_changes_none(tmp_path):
    async with one_window(tmp_path) as s:
        times = refuse(s, JUDGE, ModelResponse(failure="quota"), FINAL + HOUR, stand_ins.judge)
        await s.sim.run_until(FINAL)
        assert (s.window()["status"], s.cruxes("kl")) == ("settling", [None, None])
        assert min(b - a for a, b in pairwise(sorted(set(times)))) >= 30 * MINUTE
        await s.ends_well(by=FINAL + DAY)
