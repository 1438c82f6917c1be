"""The paper's topic filters (Appendix D.1), matched as whole words.

The authors match inside words, so that "LEC" drops every election and "ETH" the Netherlands. Words
of theirs that have an everyday sense too, such as "SEC", count only beside a hint of the topic.
"""

import re

from cruxd.state.records.world import Market

_TAGS = frozenset({"sports", "crypto", "weather"})
_SPEECH = "tweet, tweeted, tweeting, say, saying"
_SPORTS = """
    NFL, NBA, MLB, WNBA, UFC, NHL, AFC, NFC, Super Bowl, World Series, Playoff, Championship,
    Heisman, Rookie of the Year, Coach of the Year, MVP, Cy Young, Fantasy, touchdown,
    Premier League, Champions League, UEFA, FIFA, Serie A, LaLiga, Carabao Cup,
    AL Central, AL East, AL West, NL Central, NL East, NL West, Big Ten,
    College Football, PDC, PGL, LEC, StarLadder, Major 2025, Major 2026, Survivor, Big Brother,
    Beast Games, Year in Search, FIDE World Cup, searched"""
_CRYPTO = """
    Bitcoin, BTC, Ethereum, ETH, Solana, SOL, XRP, Dogecoin, Chainlink, Hyperliquid, BNB, FDV,
    stablecoin, DeFi, Uniswap, Pump.fun, Monad, MegaETH, Litecoin, LTC, Synthetix"""
_AWARDS = """
    Golden Globe, Grammy, Oscar, Academy Award, BAFTA, Emmy, SAG Award, PGA Award, Sanremo,
    Eurovision, Intervision, win Best, nominated for Best"""
_HARD_TO_RESOLVE = (
    "any of the listed",
    "Chatbot Arena",
    "Humanity's Last Exam",
    "FrontierMath Benchmark",
    "AI World Cup",
)
_MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december"


def _any_of(*lists: str) -> re.Pattern[str]:
    words = (re.escape(word.strip().lower()) for word in ",".join(lists).split(","))
    return re.compile(rf"\b(?:{'|'.join(words)})s?\b")


_KEYWORDS = _any_of(_SPEECH, _SPORTS, _CRYPTO, _AWARDS)
# Ambiguous words in the question, and the hints that settle them there or in the description.
_AMBIGUOUS = (
    (
        _any_of("SEC, ACC, rushing, interception"),
        _any_of(_SPORTS, "win the SEC, win the ACC, football, basketball, NCAA, tournament, yard"),
    ),
    (
        _any_of("all time high, all-time high, token, airdrop"),
        _any_of(
            _CRYPTO,
            "crypto, cryptocurrency, coin, blockchain, Binance, Coinbase, CoinGecko, USDT, "
            "launch a token, launch its token, token launch, an airdrop by, tradable, swappable",
        ),
    ),
)


def is_excluded(market: Market) -> bool:
    text = f"{market.question} {market.description}".replace("\u2019", "'")
    question = market.question.lower()
    return (
        any(tag.strip().lower() in _TAGS for tag in market.tags)
        or bool(_KEYWORDS.search(question))
        or any(words.search(question) and hints.search(text.lower()) for words, hints in _AMBIGUOUS)
        or any(phrase in text for phrase in _HARD_TO_RESOLVE)
    )


def is_excluded_tag(tag: str) -> bool:
    name = tag.strip().lower().replace("-", " ")
    return name in _TAGS or bool(_KEYWORDS.search(name))


def normalised(question: str) -> str:
    """The same for a question that is asked again with another date or threshold."""
    undated = re.sub(rf"\b(?:{_MONTHS}|\d+)\b", "", question.lower())
    return " ".join(re.sub(r"[^\w\s]", "", undated).split())
