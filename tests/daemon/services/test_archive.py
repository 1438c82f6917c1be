import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from cruxd.agents.embedding import Embedder
from cruxd.daemon.services.archive import Archive
from cruxd.state import articles
from cruxd.state.files import open_for_writing
from cruxd.state.records.times import DAY, HOUR
from tests.support.news_archive import START, NewsArchive, tiny_model, titles
from tests.support.scripted_model import CRUX

END = START + 14 * DAY


@pytest.fixture
def stored(tmp_path):
    with open_for_writing(tmp_path / "news.db", "replay") as db:
        stored = NewsArchive(db)
        stored.publish(*(f"Local team wins match {n}" for n in range(50)))
        yield stored


@pytest.fixture
def archive(stored):
    return Archive(stored.db, Embedder(""))


async def test_a_town_that_no_headline_names_is_not_covered(stored, archive):
    named = stored.publish("Norland captures Eastby", "Fighting nears Eastby, Norland says")
    stored.publish("Norland captures a village", "Norland captures a bridge", "Norland votes")
    question = "Will Norland capture {} by March 31?"
    assert await archive.relevant(question.format("Westby"), "", START, END, 10) == []
    assert await archive.relevant(question.format("Eastby"), "", START, END, 10) == named


async def test_a_handful_of_articles_all_on_the_subject_are_relevant(stored, archive):
    stored.time += DAY
    wanted = stored.publish(*(f"Norland {verb} interest rates" for verb in ("holds", "weighs")))
    question = "Will Norland cut interest rates in March?"
    assert await archive.relevant(question, "", START + DAY, END, 10) == wanted


async def test_a_name_alone_does_not_make_an_article_relevant(stored, archive):
    stored.publish("Lindqvist opens a factory")
    wanted = stored.publish("Lindqvist tipped for the Aurora Medal")
    stored.publish(*(f"Aurora Medal history, part {n}" for n in range(3)))
    question = "Will Maja Lindqvist win the Aurora Medal in 2026?"
    assert await archive.relevant(question, "", START, END, 10) == wanted


async def test_the_brief_goes_by_when_we_saw_an_article_and_counts_a_story_once(stored, archive):
    stored.publish("Eastby dam opens early")
    stored.time += DAY
    first, _ = stored.publish("Eastby dam opens", "Eastby Dam Opens")
    stored.time += DAY
    stored.publish("Eastby dam opens at last", published_at=START + DAY)
    found = await archive.relevant("Will the Eastby dam open?", "", START + 1, START + DAY, 10)
    assert found == [first]


async def brief_of(archive, question, until=END, **options):
    return titles(await archive.relevant(question, "", START, until, 10, **options))


async def test_a_running_series_is_in_a_brief_once_by_its_latest(stored, archive):
    stored.publish(*(f"Eastby siege: key events, day {day:,}" for day in range(995, 1_015)))
    stored.publish("Eastby siege eases")
    assert await brief_of(archive, "Will the Eastby siege end?") == [
        "Eastby siege: key events, day 1,014",
        "Eastby siege eases",
    ]


async def test_a_brief_has_a_story_as_it_stood_at_the_opening(stored, archive):
    [first] = stored.publish("Eastby dam to open soon")
    rewritten = ["Crowds gather as the mayor opens Eastby dam", "Eastby dam shuts, just opened"]
    for days, title in enumerate(rewritten, 1):
        articles.add(stored.db, [replace(first, title=title, seen_at=START + days * DAY)])
    for days, title in enumerate([first.title, *rewritten]):
        assert await brief_of(archive, "Will Eastby open a dam?", START + days * DAY) == [title]


async def test_a_brief_holds_nothing_later_though_the_clock_was_set_back(stored, archive):
    stored.time = START + 3 * DAY
    stored.publish("Eastby dam opens to crowds")
    stored.time = START + 2 * DAY
    stored.publish("Local team rests")
    assert await brief_of(archive, "Will the Eastby dam open?", START + DAY) == []


@pytest.mark.parametrize(
    ("question", "wanted", "other"),
    [
        ("Will Norland take Kupiansk?", "Norland takes Kupyansk", "Norland takes Kupino"),
        ("Will Ames and Birk meet in Sudland?", "Ames may meet Birk", "Ames may meet bankers"),
        ("Ames out as Chancellor?", "Ames is on his way out", "A chancellor for all seasons"),
        ("Will ships cross the Grey Sea?", "Ships cross Grey Sea", "Ships cross a calm sea"),
    ],
)
async def test_a_brief_finds_names_as_headlines_write_them(
    stored, archive, question, wanted, other
):
    stored.publish(wanted, other)
    assert await brief_of(archive, question) == [wanted]


async def test_a_brief_is_not_filled_up_with_names_unless_a_window_needs_it(stored, tmp_path):
    about = [f"Norland and Sudland {word} truce" for word in ("sign", "doubt", "weigh")]
    stored.publish("Norland and Sudland trade", *about)
    groups = ["norland", "sudland", "truce", "sign", "doubt", "weigh", "trade"]
    archive = Archive(stored.db, Embedder(tiny_model(tmp_path / "m", groups)))
    assert await brief_of(archive, "Norland x Sudland truce?") == about
    assert len(await brief_of(archive, "Norland x Sudland truce?", needed=4)) == 4


async def test_search_finds_what_was_published_in_range_but_stored_later(stored, archive):
    stored.time = END + DAY
    stored.publish("Eastby dam opens to visitors")
    late = stored.publish("Eastby dam opens", published_at=START + DAY)
    stored.publish("Eastby dam planned", published_at=START - DAY)
    assert (await archive.search("Eastby dam", START, END)).articles == late


async def test_search_keeps_the_earliest_report(stored, archive):
    stored.time += DAY
    stored.publish("Eastby dam opens")
    stored.time += HOUR
    earliest = stored.publish("Eastby Dam opens", published_at=START + HOUR)
    assert (await archive.search("Eastby dam opens", START, END)).articles == earliest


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
async def test_search_bridges_spellings(stored, archive, query, title):
    stored.publish(title)
    assert titles((await archive.search(query, START, END)).articles) == [title]


async def test_embeddings_order_the_matches(stored, tmp_path):
    stored.publish("Eastby ferry sinks", "Eastby chancellor quits")
    model = tiny_model(tmp_path / "model", ["premier chancellor", "resigns quits", "ferry sinks"])
    found = await Archive(stored.db, Embedder(model)).search(
        "Eastby premier resigns", START, END, 1
    )
    assert titles(found.articles) == ["Eastby chancellor quits"]


@pytest.mark.parametrize("noise", ['"', "NEAR(", "title:", "* ^ -", "NOT", "\x00", "\ud800"])
async def test_query_syntax_is_only_text(stored, archive, noise):
    story = stored.publish("Eastby dam opens")
    assert (await archive.search(f"{noise} Eastby {noise}", START, END)).articles == story


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text())
async def test_any_text_is_a_query(archive, text):
    assert len((await archive.search(f"{text} team", START, END, 3)).articles) <= 3
    assert await archive.relevant(text, text, END, START, 3) == []


async def test_search_returns_nothing_unrelated_and_says_which_names_are_missing(stored, archive):
    stored.publish("Norland votes", "Norland has a record harvest", "Army band tours")
    found = await archive.search("Norland army captures Upper Westby", START, END)
    assert (found.articles, found.unmentioned) == ([], ["Upper Westby"])


async def test_search_reads_addresses_texts_and_initials(stored, archive):
    [story] = stored.publish("At long last")
    linked, read, short = articles.add(
        stored.db,
        [
            replace(story, title="A wait ends", url="https://news.example/eastby-dam-opens"),
            replace(
                story, title="Briefing", url="https://news.example/b", text="Westby ferry sank"
            ),
            replace(story, title="NCB holds rates", url="https://news.example/c"),
        ],
    )
    wanted = {"Eastby dam": linked, "Westby ferry": read, "Norland Central Bank": short}
    for query, article in wanted.items():
        found = await archive.search(query, START, END)
        assert (found.articles, found.unmentioned) == ([article], [])


async def test_search_shows_the_version_that_matches_and_the_last_of_its_dates(stored, archive):
    [first] = stored.publish("Senate to vote on Eastby dam")
    rewritten = ["Senate passes Eastby dam", "Senate passes Eastby dam bill", "Recount ordered"]
    for days, title in enumerate(rewritten, 1):
        articles.add(stored.db, [replace(first, title=title, seen_at=START + days * DAY)])
    for until, shown in (END, rewritten[::2]), (START + DAY, rewritten[:1]):
        found = await archive.search("Senate passes Eastby dam", START, until)
        assert titles(found.articles) == shown


@pytest.mark.parametrize("embedded", [False, True])
async def test_coverage_needs_the_cruxs_names_and_its_kind_of_event(stored, tmp_path, embedded):
    wanted = stored.publish("Norland fights to capture Eastby")
    stored.publish(*(f"Norland harvest fails, day {day}" for day in range(30)))
    stored.publish(
        "Eastby, Norland: harvest", "Norland captures Southby", "Norland captures Northby"
    )
    groups = ["norland", "eastby", "southby", "northby", "capture captures", "harvest", "fails"]
    archive = Archive(stored.db, Embedder(tiny_model(tmp_path / "m", groups) if embedded else ""))
    crux = replace(CRUX, criteria="", start=START, deadline=END)
    for town, reports in ("Eastby", wanted), ("Westby", []):
        asked = replace(crux, question=f"Will Norland capture {town} by March 31?")
        assert await archive.coverage(asked) == reports
