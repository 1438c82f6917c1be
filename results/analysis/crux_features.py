"""What a crux's words commit it to: a numeric threshold, and a kind of source (Appendix K)."""

import re
from typing import Literal, TypeAlias

from cruxd.state.records.times import MONTH_NAME

SourceKind: TypeAlias = Literal["structured", "news", "none"]


def _names(any_case: str, exact_case: str) -> re.Pattern[str]:
    """Whole words; and with its capitals, a name that is also a word, such as WHO or Fortune."""
    return re.compile(rf"\b(?:(?i:{any_case})|{exact_case})\b")


# The paper's taxonomy (Appendix K.1).
_STRUCTURED = _names(
    r"metacritic|rotten tomatoes|imdb|box office mojo|the-numbers|spotify|steamdb|steamcharts"
    r"|nielsen|st\.? louis fed|federal reserve|fomc|bureau of labor statistics"
    r"|bureau of economic analysis|u\.?s\.? treasury|cme|fedwatch|nyse|nasdaq|coingecko"
    r"|coinmarketcap|polymarket|kalshi|predictit|noaa|weather\.gov|ncei|fbi|cdc|wikipedia"
    r"|world health organi[sz]ation|sec\.gov",
    "Billboard|Steam|FRED|SEC|EDGAR|WHO",
)
_NEWS = _names(
    "new york times|wall street journal|reuters|bloomberg|financial times|associated press|cnn"
    "|bbc|washington post|cnbc|forbes|axios|politico|business insider|yahoo finance",
    "Guardian|Fortune|AP|NYT|WSJ",
)

_COUNTING = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_SCALES = {
    **dict.fromkeys(("k", "thousand"), 1e3),
    **dict.fromkeys(("m", "mn", "million"), 1e6),
    **dict.fromkeys(("b", "bn", "billion"), 1e9),
    **dict.fromkeys(("t", "tn", "trillion"), 1e12),
}
_AMOUNT = re.compile(
    r"(?P<cue>(?:\b(?:least|most|than|above|below|over|under|exceed\w{0,3}|surpass\w{0,3}"
    r"|reach\w{0,3}|hits?|tops?|(?:minimum|maximum) of) |[<>≤≥]=? ?))?"
    r"(?P<currency>[$€£])?(?<![\w.,:/-])"
    rf"(?P<number>\d{{1,15}}(?:,\d{{3}}){{0,5}}(?:\.\d{{1,9}})?|{'|'.join(_COUNTING)})"
    rf"(?: ?(?P<scale>{'|'.join(_SCALES)}))?(?![\w:/]|[-.,]\d| {MONTH_NAME}\b)"
    r"(?P<unit> ?%| percent| per cent| basis points| bps|\+"
    r"| or (?:more|fewer|less|higher|lower|above|below))?"
)


def source_kind(criteria: str) -> SourceKind:
    if _STRUCTURED.search(criteria):
        return "structured"
    return "news" if _NEWS.search(criteria) else "none"


def thresholds(question: str) -> frozenset[float]:
    """The numbers that are compared with, or are money or a rate. Dates and names are not."""
    return frozenset(
        round(_value(found["number"]) * _SCALES.get(found["scale"], 1), 6)
        for found in _AMOUNT.finditer(" ".join(question.lower().split()))
        if found["cue"] or found["currency"] or found["unit"]
    )


def _value(number: str) -> float:
    return _COUNTING.index(number) + 1 if number in _COUNTING else float(number.replace(",", ""))
