import pytest

from cruxd.agents.excerpts import EXCERPT_CHARACTERS, excerpts
from cruxd.state.records.world import Article


def page(text):
    return Article(url="https://a.example/", source="a.example", title="", seen_at=0, text=text)


@pytest.mark.parametrize("text", [" ".join(map(str, range(900))), "".join(map(str, range(900)))])
def test_a_text_with_no_sentences_is_cut_short_and_nothing_is_lost(text):
    found = excerpts(page(text), None)
    assert max(map(len, found)) <= EXCERPT_CHARACTERS
    assert "".join(found).replace(" ", "") == text.replace(" ", "")


def test_a_version_that_only_drops_words_is_shown_whole():
    assert excerpts(page("Open bills:\nFerries"), page("Open bills:\nHarbour\nFerries")) == [
        "Open bills: Ferries"
    ]
