import pytest

from cruxd.streams.news.prediction_markets import is_prediction_market


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://polymarket.com/event/dam", True),
        ("http://News.KALSHI.com.:8080/", True),
        ("https://paper.example@www.metaculus.com/questions/1", True),
        ("https://\uff4danifold.markets/dam", True),
        ("https://notpolymarket.com/", False),
        ("https://polymarket.com.paper.example/", False),
        ("https://paper.example/polymarket.com?via=kalshi.com", False),
        ("http://[", False),
    ],
)
def test_only_the_host_counts(url, expected):
    assert is_prediction_market(url) is expected
