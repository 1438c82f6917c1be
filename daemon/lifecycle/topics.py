"""The paper's topic filters (Appendix D.1), matched as whole words.

The authors match inside words, so that "LEC" drops every election and "ETH" the Netherlands.
"""

import re

from cruxd.state.records.world import Market

_TAGS = frozenset({"sports", "crypto", "weather"})
_SPEECH = "tweet, tweeted, tweeting, say, saying"
_SPORTS = """
    NFL, NBA, MLB, WNBA, UFC, NHL, AFC, NFC, Super Bowl, World Series, Playoff, Championship,
    Heisman, Rookie of the Year, Coach of the Year, MVP, Cy Young, Fantasy, touchdown, rushing,
    interception, Premier League, Champions League, UEFA, FIFA, Serie A, LaLiga, Carabao Cup,
    AL Central, AL East, AL West, NL Central, NL East, NL West, SEC, ACC, Big Ten,
    College Football, PDC, PGL, LEC, StarLadder, Major 2025, Major 2026, Survivor, Big Brother,
    Beast Games, Year in Search, FIDE World Cup, searched"""
_CRYPTO = """
    Bitcoin, BTC, Ethereum, ETH, Solana, SOL, XRP, Dogecoin, Chainlink, Hyperliquid, BNB, FDV,
    airdrop, token, stablecoin, DeFi, Uniswap, Pump.fun, Monad, MegaETH, Litecoin, LTC, Synthetix,
    all time high, all-time high"""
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

_KEYWORDS = re.compile(
    r"\b(?:{})s?\b".format(
        "|".join(
            re.escape(word.strip().lower())
            for word in ",".join((_SPEECH, _SPORTS, _CRYPTO, _AWARDS)).split(",")
        )
    )
)


def is_excluded(market: Market) -> bool:
    text = f"{market.question} {market.description}".replace("\u2019", "'")
    return (
        any(tag.strip().lower() in _TAGS for tag in market.tags)
        or bool(_KEYWORDS.search(market.question.lower()))
        or any(phrase in text for phrase in _HARD_TO_RESOLVE)
    )


def normalised(question: str) -> str:
    """The same for a question that is asked again with another date or threshold."""
    undated = re.sub(rf"\b(?:{_MONTHS}|\d+)\b", "", question.lower())
    return " ".join(re.sub(r"[^\w\s]", "", undated).split())
