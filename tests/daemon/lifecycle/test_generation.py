import pytest

from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.server import serve
from cruxd.state.records.times import DAY, HOUR, format_time
from tests.support import tapes
from tests.support.tapes import START, answer, article, config, model, play, tape, view, window


@pytest.fixture
async def host():
    host = ModelHost()
    async with serve(host) as host.url:
        yield host


def replying(host, name, *responses):
    """Gives these in turn, and then the last for ever. Returns the prompts that it gets."""
    prompts = []

    def respond(prompt):
        prompts.append(prompt)
        return responses[min(len(prompts), len(responses)) - 1]

    host.add(name, respond)
    return prompts


async def ask(db, host, *names, news=(), until=START + 2 * HOUR):
    settings = config(models=[model(name, host.url) for name in names])
    await play(db, tape(windows=[window()], news=list(news)), settings, until)
    return view(db, "crux_scores", "model")


async def test_every_model_gets_the_same_brief_with_no_price_and_nothing_later(db, host):
    one, other = replying(host, "one", answer()), replying(host, "other", answer())
    news = [
        article("Arden bridge plan is twenty days old", START - 20 * DAY),
        article("Arden picks a firm to build the bridge", START - DAY),
        article("Arden bridge collapses", START + 1, published_at=START - DAY),
    ]
    rows = await ask(db, host, "one", "other", news=news)
    assert [row["status"] for row in rows.values()] == ["open", "open"]
    (prompt,), (same,) = one, other
    assert (prompt.instructions, prompt.said) == (same.instructions, same.said)
    assert not prompt.tools
    message = prompt.said[0]
    assert "picks a firm" in message
    assert "2031-03-07" in message  # the last day
    assert not any(text in message for text in ("collapses", "twenty days", "0.4", "2031-03-08"))
    assert {call["template"] for call in view(db, "model_calls")} == {"generator"}


@pytest.mark.parametrize(
    "reply",
    [
        ModelResponse(""),
        ModelResponse("I would rather not."),
        ModelResponse('[{"question": "Does', finish_reason="length"),
        ModelResponse("", finish_reason="content_filter"),
        answer(end_date="2031-03-08"),
    ],
)
async def test_any_completed_reply_is_the_one_try(db, host, reply):
    prompts = replying(host, "a", reply, answer())
    row = (await ask(db, host, "a"))["a"]
    assert (len(prompts), row["status"], row["kl"]) == (1, "invalid", 0)
    assert row["reason"]


async def test_a_providers_failure_is_tried_again(db, host):
    prompts = replying(
        host, "a", ModelResponse(failure="overloaded"), ModelResponse(failure="html"), answer()
    )
    row = (await ask(db, host, "a"))["a"]
    assert (len(prompts), row["status"]) == (3, "open")
    assert format_time(START) < row["sealed_at"] < format_time(START + HOUR)


async def test_no_reply_within_the_hour_is_missed_and_not_asked_again(db, host):
    prompts = replying(host, "a", ModelResponse(failure="overloaded"))
    assert (await ask(db, host, "a", until=START + HOUR - 1))["a"]["status"] == "asking"
    tries = len(prompts)
    row = (await ask(db, host, "a"))["a"]
    assert (row["status"], row["kl"], len(prompts)) == ("missed", None, tries)


async def test_a_model_is_not_asked_about_a_window_older_than_itself(db, host):
    replying(host, "old", answer())
    prompts = replying(host, "new", answer())
    await ask(db, host, "old", until=START + 60)
    assert list(await ask(db, host, "old", "new")) == ["old"]
    assert not prompts


async def test_a_market_that_our_news_does_not_cover_is_not_drawn(db, host):
    replying(host, "a", answer())
    angles = ("funds", "delays", "debates")
    news = [article(f"Arden {angle} plan to build the bridge", START - DAY) for angle in angles]
    markets = [tapes.market(0), tapes.market(1, question="Will Belmar devalue its currency?")]
    prices = [reading for m in markets for reading in tapes.readings(m.id, first=START - DAY)]
    await play(db, tape(markets, prices, news=news), config(models=[model("a", host.url)]), START)
    results = {row["market_id"]: row["result"] for row in view(db, "market_choices")}
    assert results == {"m0": "opened", "m1": "few_articles"}
