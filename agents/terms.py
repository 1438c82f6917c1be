"""The words of questions and headlines, as full-text matching sees them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from cruxd.state.records.times import MONTH_NAME

NAME_EMPHASIS = 2  # how many times an ordinary word a name weighs

_MAX_CHARACTERS = 2_000
_QUERY_WORDS = 4
_WORD = re.compile(r"[^\W_]+")
_DOTTED = re.compile(r"\b(?:[A-Za-z]\.){2,}")
_POSSESSIVE = re.compile(r"['\u2019]s\b")
_ACCENT = re.compile(r"[\u0300-\u036f]")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3})")
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE = re.compile(
    r"(?:\b(?:on or before|on or after|by|before|between|and|from|to|through|until|on|in|of) )?"
    r"(?:(?:the )?end of )?"
    rf"\b(?:\d{{4}}-\d\d-\d\d|(?:{_DAY} {MONTH_NAME}|{MONTH_NAME}\.? {_DAY})(?:,? 20\d\d)?"
    rf"|{MONTH_NAME} 20\d\d|(?<=[a-z] )20\d\d|\d\d?:\d\d(?::\d\d)?(?: [ap]m)?(?: UTC| ET)?)\b",
    re.IGNORECASE,
)
_PREAMBLE = re.compile(r"^.{0,60}?\byes\W{1,3}if\b(?:\W|inclusive\b|UTC\b)*", re.IGNORECASE)
_ENDING = re.compile(r"(?<=...)(?:ians?|ies|ied|ing|ed|es|(?<!s)s|[aeiy])$")
_STEM_LETTERS = 6  # joins Zelensky with Zelenskiy, and resigns with resignation

# Grammar, and the wording that every forecasting question shares.
_STOP_WORDS = frozenset(
    _WORD.findall(
        """
        a about above after again against all also an and another any are as at be because been
        before being below between both but by can could did do does during each either for from
        further had has have he her him his how i if in including into is it its itself just least
        may more most much must neither next no nor not of off on once one only or other our out
        over own s same shall she should so some such t than that the their them then there these
        they this those through to under until up upon was we were what when where whether which
        while who whom whose why will with within without would x you your
        according count counts credible date deadline inclusive market officially otherwise
        publicly qualify question reported reporting reports resolution resolve resolved resolves
        source sources utc window yes
        """
    )
)
_CALENDAR = re.compile(rf"{MONTH_NAME}|(?:mon|tues|wednes|thurs|fri|satur|sun)day")


def tokens(text: str) -> list[str]:
    """Every word, in its own case, without accents or possessives; "U.S." is "US"."""
    text = text[:_MAX_CHARACTERS]
    if not text.isascii():
        text = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    text = _DOTTED.sub(lambda found: found[0].replace(".", "") + " ", text)
    return _WORD.findall(_THOUSANDS.sub("", _POSSESSIVE.sub("", text)))


def keywords(text: str) -> list[str]:
    """The words that carry meaning, in lower case, each once."""
    lowered = (token.lower() for token in tokens(text))
    return list(dict.fromkeys(word for word in lowered if word not in _STOP_WORDS))


def stems(text: str) -> set[str]:
    return {_stem(word) for word in keywords(text)}


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return _ENDING.sub("", _ENDING.sub("", word))[:_STEM_LETTERS]


def without_dates(question: str) -> str:
    """A question's dates say when to look, not what for, and would match every daily digest."""
    return " ".join(_DATE.sub("", question[:_MAX_CHARACTERS]).split()).replace(" ?", "?")


def condition(criteria: str) -> str:
    """The sentence that says what must happen. Later ones tend to list what does not count."""
    text = without_dates(criteria)
    first = re.split(r"(?<=[a-z)]{3}[.;]) (?=[A-Z])", text, maxsplit=1)[0]
    return _PREAMBLE.sub("", first)[:400]


def names(question: str) -> list[list[str]]:
    """Runs of capitalised words, in lower case: the people, places and bodies asked about."""
    runs: list[list[str]] = []
    for clause in re.split(r"[,;:/()?]|['\u2019]s\b", question):
        runs.append([])
        for token in tokens(clause):
            word = token.lower()
            if token[0].isupper() and word not in _STOP_WORDS and not _CALENDAR.fullmatch(word):
                runs[-1].append(word)
            else:
                runs.append([])
    return [run for run in runs if run]


def short_query(question: str) -> str:
    """A few words, names first and no date, for a search that finds only pages with every word."""
    question = without_dates(question)
    named = [word for run in names(question) for word in run]
    words = dict.fromkeys(word for word in [*named, *keywords(question)] if len(word) > 2)
    return " ".join(list(words)[:_QUERY_WORDS]) or question


def spellings(word: str) -> list[str]:
    """Forms of a word that Porter's stemmer keeps apart. Those that are not words match nothing."""
    if word.isdigit():
        return [word, f"{int(word):,}"] if word.isascii() and 3 < len(word) < 16 else [word]
    if len(word) <= 3:
        return [word, " ".join(word)] if len(word) > 1 else [word]  # US and U.S.
    if root := re.fullmatch(r"(.{3,}sk)(?:y|yy|iy|yi|ii|i)", word):
        return [root[1] + ending for ending in ("y", "yy", "iy", "yi", "ii", "i")]
    if word.endswith("ian") and len(word) > 6:  # Russian, Ukrainian, Iranian
        return [word, word[:-1], word[:-3], word[:-3] + "e"]
    return [word, word.rstrip("aey") + "ian", word + ("n" if word.endswith("a") else "i")]


@lru_cache(maxsize=4096)
def wording(title: str) -> str:
    """Equal for two copies of one headline.

    Nothing looser is safe: "Senate to pass the bill" and "Senate passes the bill" share their
    stems and nearly their vectors, and only the second settles anything.
    """
    headline = re.sub(r"(?<=.{25}) [|\u2013\u2014-] (?:[A-Z][\w.]* ?){1,4}$", "", title[:500])
    lowered = (token.lower() for token in tokens(headline))
    return " ".join(word for word in lowered if word not in ("a", "an", "the"))


def rarity(holding: int, total: int) -> float:
    """The root of inverse document frequency.

    A question's rarest words are often just those that no headline would use, so the plain
    measure gives them too much weight.
    """
    return math.sqrt(math.log((total + 2) / (holding + 1)))


class Frequencies:
    """How many recent headlines hold each stem. Old counts fade, which bounds the memory."""

    SPAN = 20_000  # about a month of a dozen world feeds

    def __init__(self) -> None:
        self.total = 0
        self._holding: Counter[str] = Counter()

    def add(self, headlines: Iterable[set[str]]) -> None:
        for headline in headlines:
            self._holding.update(headline)
            self.total += 1
        if self.total >= 2 * self.SPAN:
            self._holding = Counter({stem: n // 2 for stem, n in self._holding.items() if n > 1})
            self.total //= 2

    def rarity(self, stem: str) -> float:
        return rarity(self._holding[stem], self.total)
