from cruxd.daemon.config.settings import SEARCH_TABLES
from tests.support import tapes


def test_one_switch_turns_off_every_search_service_and_page():
    config = tapes.config(news={"full_text": True}, **{name: {} for name in SEARCH_TABLES})
    assert {"asknews", "gdelt"} <= config.searches().keys()
    off = config.without_outside_search()
    assert not off.searches() and not off.news.full_text
    assert off == tapes.config(news={})
