"""Tells a prediction market's own pages, which the resolver must not see since they show prices."""

from yarl import URL

HOSTS = (
    "polymarket.com",
    "polymarket.us",
    "poly.market",
    "polymarketanalytics.com",
    "kalshi.com",
    "kalshi.co",
    "manifold.markets",
    "metaculus.com",
    "predictit.org",
    "gjopen.com",
    "goodjudgment.io",
    "infer-pub.com",
    "randforecastinginitiative.org",
    "hypermind.com",
    "metaforecast.org",
    "electionbettingodds.com",
    "forecastex.com",
    "futuur.com",
    "insightprediction.com",
    "limitless.exchange",
    "myriad.markets",
    "predict.fun",
    "smarkets.com",
    "betfair.com",
    "oddschecker.com",
)
_SUFFIXES = tuple(f".{host}" for host in HOSTS)


def is_prediction_market(url: str) -> bool:
    """Whether the address is on one of those hosts or below it. Ask again after each redirect."""
    try:
        host = URL(url).raw_host or ""  # as the HTTP client would spell it
    except ValueError:
        return False
    return f".{host.lower().rstrip('.')}".endswith(_SUFFIXES)
