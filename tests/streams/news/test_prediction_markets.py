import pytest

from cruxd.streams.news.prediction_markets import is_prediction_market


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://polymarket.com/event/dam", True),
        ("http://News.KALSHI.com.:8080/", True),
        ("https://paper.example@www.metaculus.com/questions/1", True),
        ("https://\uff4danifold.markets/dam", True),
        ("https://web.archive.org/web/2026/https://polymarket.com/event/dam", True),
        ("https://www-infer--pub-com.translate.goog/questions/1", True),
        ("https://x.com/Polymarket/status/1", True),
        ("https://robinhood.com/us/en/prediction-markets/dam", True),
        ("https://robinhood.com/us/en/newsroom/", False),
        ("https://web.archive.org/web/2026/https://paper.example/", False),
        ("https://notpolymarket.com/", False),
        ("https://polymarket.com.paper.example/", False),
        ("https://paper.example/polymarket.com?via=kalshi.com", False),
        ("http://[", False),
    ],
)
def test_a_markets_pages_and_their_copies_count_and_a_mention_does_not(url, expected):
    assert is_prediction_market(url) is expected
