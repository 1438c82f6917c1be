from msgspec.structs import replace

from cruxd.state import articles, invariants, retention, search
from cruxd.state.records.times import HOUR
from cruxd.state.records.world import Article

URL = "https://paper.example/world/ferry-strike-lyman"
PLAN = Article(url=URL, source="paper", title="Senate to vote", published_at=90, seen_at=100)
LATER = 100 + HOUR


def matching(db, word, **options):
    return search.uses(db, [word], search.seen_between(db, 0, 2**40), **options).anywhere.tolist()


def test_a_rewritten_headline_is_a_version_with_its_own_time(db):
    (first,) = articles.add(db, [PLAN])
    passed = replace(PLAN, title="Senate passes", seen_at=LATER)
    (second,) = articles.add(db, [passed])
    assert articles.get(db, [first.id, second.id]) == [first, second]
    assert (second.revises, second.public_at) == (first.id, LATER)
    assert articles.add(db, [PLAN, passed, replace(PLAN, title="SENATE to vote!")]) == []


def test_a_date_that_was_updated_with_the_story_is_kept(db):
    articles.add(db, [PLAN])
    rewritten = replace(PLAN, title="Senate passes", published_at=LATER - 60, seen_at=LATER)
    assert articles.add(db, [rewritten])[0].public_at == LATER - 60


def test_a_searchs_fuller_text_is_kept_and_a_barer_one_is_not(db):
    articles.add(db, [PLAN])
    fuller = replace(PLAN, summary="It needs 45 votes.", seen_at=LATER)
    (found,) = articles.keep_found(db, [fuller])
    assert (found.summary, found.seen_at, found.published_at) == (fuller.summary, LATER, 90)
    assert articles.keep_found(db, [replace(fuller, summary="needs 45 votes")]) == [found]
    assert articles.keep_found(db, [replace(fuller, summary="It needs 4")]) != [found]


def test_a_page_that_changes_back_has_changed(db):
    texts = ("Level 2", "Level 2", "Level 3", "Level 2")
    ids = [articles.keep_found(db, [replace(PLAN, text=text)], "page")[0].id for text in texts]
    assert ids == [1, 1, 2, 3]


def test_a_summary_that_changes_at_every_poll_stops_being_stored(db):
    added = articles.add(db, (replace(PLAN, summary=f"{n} comments") for n in range(100)))
    assert len(added) == 25
    assert articles.add(db, [replace(PLAN, title="Senate passes")])


def test_an_addresss_words_and_a_text_are_indexed_until_they_are_pruned(db):
    articles.add(db, [replace(PLAN, text="The tariff is at stake.")])
    assert (matching(db, "Lyman"), matching(db, "example")) == ([1], [])
    assert (matching(db, "tariffs"), matching(db, "tariffs", texts=True)) == ([], [1])
    retention.delete(db, [1])
    assert matching(db, "Lyman") == matching(db, "tariffs", texts=True) == []
    assert invariants.search_index_is_whole(db)


def test_articles_added_in_bulk_are_stored_as_they_would_be_one_by_one(db):
    other = replace(
        PLAN, url=f"{URL}/2", title='"Café" \\ shut 🚢', summary="12", published_at=None
    )
    batch = [
        replace(other, url=f"{URL}/3"),
        replace(PLAN, title="Senate passes", seen_at=LATER),
        other,
        other,
        replace(other, title="Café opens"),
        replace(PLAN, url=f"{URL}/4", fingerprints=("same",)),
        replace(PLAN, url=f"{URL}/5", text="Ferries stay in port."),
        replace(PLAN, url=f"{URL}/6", origin="search"),
    ]
    articles.add(db, [replace(PLAN, fingerprints=("same",))])
    stored = []
    for add in (articles.add, articles.add_in_bulk):
        db.execute("BEGIN")
        add(db, batch)
        stored.append((articles.get(db, range(20)), matching(db, "café")))
        db.execute("ROLLBACK")
    assert stored[0] == stored[1]
    assert len(stored[0][0]) == 7
