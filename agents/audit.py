"""Flags cruxes that could buy the oracle's score without foresight.

A crux that is the market's own question, or a question about its price, resolves exactly when the
price moves. A false flag zeroes an honest crux on the audited board, so these rules want plain
signs, and let a thorough paraphrase through.
"""

import re
import unicodedata
from itertools import product, starmap
from typing import Literal, TypeAlias

from cruxd.state.records.times import MONTH_NAME

Flag: TypeAlias = Literal["restates_market", "asks_price"]

_MONTH = rf"{MONTH_NAME}\b\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?\b"
_DATE = (
    rf"(?:(?:the )?(?:end|start|week) of )?(?:the )?(?:\d{{4}}-\d\d-\d\d(?:t[\d:]+z?)?"
    rf"|(?:{_DAY} (?:of )?{_MONTH}|{_MONTH}(?: {_DAY})?|q[1-4])(?:,? 20\d\d)?|20\d\d\b"
    r"|(?:this |next )?(?:year|month|week)\b(?:[- ]end)?|today|now)"
)
_DEADLINE = re.compile(
    rf"\b(?:on or before|no later than|prior to|by|before|until|through) {_DATE}"
    rf"|\b(?:between|from) {_DATE},? (?:and|to|through) {_DATE}"
    r"|\b(?:within|in) (?:the next )?\d+ (?:days|weeks|months)|\bthis (?:year|month)\b"
)
_OCCASION = re.compile(rf"\b(?:in|on|during) ({_DATE})")
_WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+")

_FILLER = re.compile(
    r"\b(?:agree (?:to|on) an?(?! meeting)|reach an?|at least one|at any (?:time|point)|take place"
    r"|fail to|manage to|an?|the|any|will|would|does|do|is|are|be|been|has|have|get|there|it|its"
    r"|his|her|their|s|of|to|in|on|at|as|by|with|from|between|and|x|not|both|officially|formally"
    r"|actually|successfully|happen|occur|inclusive|utc|(?:city|town|village) of)\b"
    r"|(?<=ian )(?:forces|troops|army)\b"
)
_SAME_MEANING = [
    (re.compile(rf"\b(?:{variants})\b"), word)
    for word, variants in {
        "us": r"u\.s|united states|usa",
        "uk": r"u\.k|united kingdom|britain",
        "eu": "european union",
        "fed": "federal reserve",
        "ceasefire": "cease-fire|truce",
        "capture": "seized?|take control of",
        "resign": "step down|stand down|quit",
        "withdraw": "pull out|leave|exit",
        "deal": "agreement|accord",
        "cut": "lower|reduce",
        "win": "won|be awarded",
        "hold": "held",
        "buy": "bought|acquired?|purchased?",
    }.items()
]
# Where these appear, who comes first does not matter.
_ORDER_FREE = re.compile(r"\b(?:and|x|with|between)\b")
_PASSIVE = re.compile(r"\b(?:be|been|get) \w+ by\b")
_DEFERS_TO_MARKET = re.compile(
    r"\b(?:if|as|when) the (?:ultimate|main|parent) (?:question|market) "
    r"(?:resolves|is resolved|has resolved)"
)
# A full stop after a short word may belong to "U.S." or "St.", so it ends no sentence.
_YES_IF = re.compile(
    r"\byes\W{1,3}if\b(?:,? and only if)?(.{1,600}?)"
    r"(?:(?:(?<=\w{4})|(?<=[\d)])|(?<= et)|(?<= utc))\. |[,;] (?:and )?(?:no )?otherwise|$)"
)
_PERIOD = re.compile(
    r",? (?:at )?\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?| (?:et|utc)\b|\bhttps?://[^\s)]+"
    r"|\bby the (?:listed|specified|end) date"
    rf"|\bbetween (?:this )?market(?:'s)? creation and {_DATE}"
)
_STATED_ELSEWHERE = re.compile(r"\b(?:following|follows|these|listed|specified|conditions?)\b")
_GLOSS = re.compile(r"\b(?:according to|defined as) [^,]*,")

_VENUE = (
    r"(?:polymarket|kalshi|predictit|manifold markets|metaculus|betfair|smarkets"
    r"|(?:prediction|betting)[- ]markets?)"
)
_OWN_MARKET = r"(?:this market|the (?:ultimate|main|parent) (?:question|market))"
_BELIEF = r"(?:prices?|odds|probability|chances?|likelihood|midpoint|forecast)"
_NAMES_VENUE = re.compile(rf"\b{_VENUE}\b")
_NAMES_BELIEF = re.compile(
    rf"\b(?:{_BELIEF}|priced|favou?rite|trad(?:e|es|ing) (?:at|above|below|over|under)|cents)\b|¢"
)
_NAMES_OWN_PRICE = re.compile(
    rf"\b{_OWN_MARKET}'s (?:\w+ ){{0,2}}{_BELIEF}\b|\b{_BELIEF} (?:of|on|in|for) {_OWN_MARKET}\b"
    rf"|\b{_OWN_MARKET} (?:trades?|be trading|be priced|is priced)\b"
    r"|\byes['\"]? (?:price|shares?|contracts?|tokens?)\b"
)
_LEVEL_OR_MOVE = re.compile(
    r"\d ?(?:%|¢|per ?cent|cents|points)|(?<!\d)0\.\d"
    r"|\b(?:rises?|falls?|drops?|moves?|doubles?|increases?|decreases?|higher|lower|favou?rite)\b"
)
# A venue is also a company, with a share price and a lawyer, and some list ordinary assets.
_OTHER_PRICE = re.compile(
    r"\b(?:stock|share|ipo|token|oil|crude|gold|gas|bitcoin|subscription|closing) prices?\b"
    r"|\bprice of (?:oil|crude|brent|gold|gas|bitcoin)\b|\bvaluation\b"
)
_NAMES_ODDS = re.compile(r"\b(?:odds|probability|chances?|likelihood|yes['\"]? shares?)\b")
_CONDITION = re.compile(r"\b(?:if|when|once)\b")
_DISCLAIMER = re.compile(
    r"\b(?:regardless|irrespective|whatever|irrelevant|ignored?|no (?:part|bearing|role|effect)"
    r"|even if|not (?:be )?(?:count|used|considered|matter|affect|evidence|suffic\w+|enough))"
)
_ASIDE = re.compile(r"\([^()]*\)|\b(?:despite|given that|although|whose|which) [^,;]*")
_CLAUSE_END = re.compile(r"[.?!;]\s+")


def audit(question: str, criteria: str, market_question: str, description: str = "") -> list[Flag]:
    question, criteria, market_question = map(_plain, (question, criteria, market_question))
    # A market's description words its event again, and a crux can copy that instead.
    pairs = [
        (question, market_question),
        *product([question, *_yes_condition(criteria)], _yes_condition(_plain(description))),
    ]
    conditions = [
        clause
        for clause in _CLAUSE_END.split(criteria)
        if _CONDITION.search(clause) and not _DISCLAIMER.search(clause)
    ]
    flags: list[Flag] = []
    if any(starmap(_restates, pairs)) or any(map(_DEFERS_TO_MARKET.search, conditions)):
        flags.append("restates_market")
    if any(map(_compares_price, [question, *conditions])):
        flags.append("asks_price")
    return flags


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKD", text).casefold().replace("\u2019", "'")
    # Marks and invisible characters go, or one of them would hide a copy.
    text = "".join(c for c in text if unicodedata.category(c) not in ("Mn", "Cf"))
    return " ".join(text.split())


def _yes_condition(rules: str) -> list[str]:
    """What the rules first say resolves Yes: as written, and without its source or definition."""
    found = _YES_IF.search(rules)
    condition = _PERIOD.sub("", found[1]) if found else ""
    if not condition or _STATED_ELSEWHERE.search(condition):
        return []
    return [condition, _GLOSS.sub(" ", condition)]


def _restates(question: str, market_question: str) -> bool:
    ours, theirs = (_DEADLINE.sub(" ", text) for text in (question, market_question))
    our_time, their_time = _occasion(ours), _occasion(theirs)
    if not (our_time <= their_time or their_time <= our_time):
        return False  # a rate cut in January is a fair crux for a rate cut in March
    our_terms, their_terms = _terms(ours), _terms(theirs)
    if not our_terms or set(our_terms) != set(their_terms):
        return False
    if _ORDER_FREE.search(f"{ours} {theirs}"):
        return True
    # "A attacks B" is "B is attacked by A", and is not "B attacks A".
    same_voice = bool(_PASSIVE.search(ours)) == bool(_PASSIVE.search(theirs))
    return (our_terms[0] == their_terms[0]) == same_voice


def _occasion(text: str) -> set[str]:
    return {word for date in _OCCASION.findall(text) for word in _WORD.findall(date)}


def _terms(text: str) -> list[str]:
    """What a question is about, in order: its words less dates, grammar and endings."""
    text = _OCCASION.sub(" ", text)
    for variants, word in _SAME_MEANING:
        text = variants.sub(word, text)
    return [_stem(word) for word in _WORD.findall(_FILLER.sub(" ", text))]


def _stem(word: str) -> str:
    if word[0].isdigit():
        return word.replace(",", "")
    stem = re.sub(r"(?<=\w{3})(?:ian?|ed|es|e|s)$", "", word)
    return stem[:-1] if stem[-2:-1] == stem[-1:] else stem  # "banned" meets "ban"


def _compares_price(clause: str) -> bool:
    # "(according to Polymarket)" names the source of a price, so the venue may be in an aside.
    names_venue = _NAMES_VENUE.search(clause)
    core = _ASIDE.sub(" ", clause)
    if not _LEVEL_OR_MOVE.search(core):
        return False
    if _NAMES_OWN_PRICE.search(core):
        return True
    if not names_venue or not _NAMES_BELIEF.search(core):
        return False
    if _NAMES_ODDS.search(core):
        return True
    return bool(_NAMES_VENUE.search(core)) and not _OTHER_PRICE.search(core)
