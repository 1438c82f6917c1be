"""Tells a prediction market's own pages, which the resolver must not see since they show prices."""

import re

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
_SECTIONS = re.compile(  # markets on hosts that carry other things too
    r"\.(robinhood\.com/(.*/)?prediction-markets|coinbase\.com/(.*/)?predictions"
    r"|(x|twitter)\.com/(polymarket|kalshi))\b"
)
_SUFFIXES = tuple(f".{host}" for host in HOSTS)
_TRANSLATED = ".translate.goog"  # after the original host, with hyphens for its dots
_INNER_ADDRESS = re.compile(r"https?:/+([^\s&]+)")
# Stands among a search's unread pages when markets took every place, and may have hidden the news.
LEFT_OUT = "prediction markets' pages, which are never shown"


def is_prediction_market(url: str) -> bool:
    """Whether it is a market's page, or an archive's copy of one. Ask again after each redirect."""
    try:
        address = URL(url)
        inner = _INNER_ADDRESS.search(address.path)
        return _is_market(address) or bool(inner and _is_market(URL(f"https://{inner[1]}")))
    except ValueError:
        return False


def _is_market(address: URL) -> bool:
    host = f".{(address.raw_host or '').lower().rstrip('.')}"  # as the HTTP client would spell it
    if host.endswith(_TRANSLATED):
        host = host.removesuffix(_TRANSLATED).replace("-", ".").replace("..", "-")
    return host.endswith(_SUFFIXES) or bool(_SECTIONS.search(host + address.path.lower()))
