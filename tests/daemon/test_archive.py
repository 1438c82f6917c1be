import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cruxd.agents.embedding import Embedder
from cruxd.daemon.services.archive import Archive
from cruxd.state.files import open_for_writing
from cruxd.state.records.times import DAY, HOUR
from tests.daemon.newsroom import START, Newsroom, tiny_model, titles

END = START + 14 * DAY


@pytest.fixture
def room(tmp_path):
    with open_for_writing(tmp_path / "news.db", "replay") as db:
        room = Newsroom(db)
        room.publish(*(f"Local team wins match {n}" for n in range(50)))
        yield room


@pytest.fixture
def archive(room):
    return Archive(room.db, Embedder(""))


async def test_a_town_that_no_headline_names_is_not_covered(room, archive):
    named = room.publish("Norland captures Eastby", "Fighting nears Eastby, Norland says")
    room.publish("Norland captures a village", "Norland captures a bridge", "Norland votes")
    question = "Will Norland capture {} by March 31?"
    assert await archive.relevant(question.format("Westby"), "", START, END, 10) == []
    assert await archive.relevant(question.format("Eastby"), "", START, END, 10) == named


async def test_a_handful_of_articles_all_on_the_subject_are_relevant(room, archive):
    room.time += DAY
    wanted = room.publish(*(f"Norland {verb} interest rates" for verb in ("holds", "weighs")))
    question = "Will Norland cut interest rates in March?"
    assert await archive.relevant(question, "", START + DAY, END, 10) == wanted


async def test_a_name_alone_does_not_make_an_article_relevant(room, archive):
    room.publish("Lindqvist opens a factory")
    wanted = room.publish("Lindqvist tipped for the Aurora Medal")
    room.publish(*(f"Aurora Medal history, part {n}" for n in range(3)))
    question = "Will Maja Lindqvist win the Aurora Medal in 2026?"
    assert await archive.relevant(question, "", START, END, 10) == wanted


async def test_the_brief_goes_by_when_we_saw_an_article_and_counts_a_story_once(room, archive):
    room.publish("Eastby dam opens early")
    room.time += DAY
    first, _ = room.publish("Eastby dam opens", "Eastby Dam Opens")
    room.time += DAY
    room.publish("Eastby dam opens at last", published_at=START + DAY)
    found = await archive.relevant("Will the Eastby dam open?", "", START + 1, START + DAY, 10)
    assert found == [first]


async def test_search_finds_what_was_published_in_range_but_stored_later(room, archive):
    room.time = END + DAY
    room.publish("Eastby dam opens to visitors")
    late = room.publish("Eastby dam opens", published_at=START + DAY)
    room.publish("Eastby dam planned", published_at=START - DAY)
    assert await archive.search("Eastby dam", START, END) == late


async def test_search_keeps_the_earliest_report(room, archive):
    room.time += DAY
    room.publish("Eastby dam opens")
    room.time += HOUR
    earliest = room.publish("Eastby Dam opens", published_at=START + HOUR)
    assert await archive.search("Eastby dam opens", START, END) == earliest


@pytest.mark.parametrize(
    ("query", "title"),
    [
        ("Zelenskyy", "Zelensky speaks"),
        ("Ukraine", "Ukrainian troops advance"),
        ("Iranian", "Iran votes"),
        ("US", "U.S. votes"),
        ("Erdoğan's", "Erdogan speaks"),
        ("5000", "Toll passes 5,000"),
    ],
)
async def test_search_bridges_spellings(room, archive, query, title):
    room.publish(title)
    assert titles(await archive.search(query, START, END)) == [title]


async def test_embeddings_order_the_matches(room, tmp_path):
    room.publish("Eastby ferry sinks", "Eastby chancellor quits")
    model = tiny_model(tmp_path / "model", ["premier chancellor", "resigns quits", "ferry sinks"])
    found = await Archive(room.db, Embedder(model)).search("Eastby premier resigns", START, END, 1)
    assert titles(found) == ["Eastby chancellor quits"]


@pytest.mark.parametrize("noise", ['"', "NEAR(", "title:", "* ^ -", "NOT", "\x00", "\ud800"])
async def test_query_syntax_is_only_text(room, archive, noise):
    story = room.publish("Eastby dam opens")
    assert await archive.search(f"{noise} Eastby {noise}", START, END) == story


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text())
async def test_any_text_is_a_query(archive, text):
    assert len(await archive.search(f"{text} team", START, END, 3)) <= 3
    assert await archive.relevant(text, text, END, START, 3) == []
