"""Publishers' dates, with the zones and languages that feed libraries misread."""

import re
import unicodedata

from cruxd.state.records.times import ZONES, Instant
from cruxd.streams.spellings import read_time

# A few names mean another zone in one country, which the publisher's domain gives away.
_LOCAL_ZONES = {
    ("IST", ""): "+0530",
    ("CST", ""): "-0600",
    ("IST", "ie"): "+0100",
    ("IST", "il"): "+0200",
    ("CST", "cn"): "+0800",
    ("CST", "tw"): "+0800",
    ("PST", "ph"): "+0800",
    ("BST", "bd"): "+0600",
}
# How each month starts, without accents, in English, French, German, Dutch, Italian, Spanish,
# Portuguese and Russian.
_MONTHS = [
    tuple(stems.split())
    for stems in (
        "jan gen ene янв",
        "feb fev фев",
        "mar mrz mrt maa maer мар",
        "apr avr abr апр",
        "may mai mei mag мая маи",
        "jun juin giu июн",
        "jul juil lug июл",
        "aug aou ago авг",
        "sep set сен",
        "oct okt ott out окт",
        "nov ноя",
        "dec dez dic дек",
    )
]
_DAY_MONTH_YEAR = re.compile(
    r"(?<![\d:])(\d{1,2})\.?[ -](?:de )?([^\W\d]{3,12})\.?,?[ -](?:de )?(\d{4}|\d{2})(?![\d:]),?"
)
_ZONE_NAME = re.compile(r"(?<=[\d ])[A-Za-z]{1,4}(?=(?: \d{4})?$)")  # `date` puts the year last
_OFFSET = re.compile(r":\d\d(?:\.\d+)? ?(?:GMT|UTC)?[+-]\d")


def read_date(text: str, host: str = "") -> Instant | None:
    """None rather than a guess. A time without a zone is taken as UTC."""
    text = " ".join(text[:100].split())
    text = re.sub(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", r"\1-\2-\3 ", text)
    text = re.sub(r"^(\d{4}):(\d\d):(\d\d) ", r"\1-\2-\3 ", text)  # as cameras write it
    text = re.sub(r"\b(?:Uhr|um|à|às|alle|a las|om)\b", "", text).strip()
    if named := _ZONE_NAME.search(text):
        name = named[0].upper()
        local = _LOCAL_ZONES.get((name, host.rpartition(".")[2]))
        if offset := local or _LOCAL_ZONES.get((name, "")) or ZONES.get(name):
            # An offset that was written out says more than the name after it.
            known = _OFFSET.search(text)
            text = text[: named.start()].rstrip() + ("" if known else offset) + text[named.end() :]
    if (date := _DAY_MONTH_YEAR.search(text)) and (month := _month(date[2])):
        year = date[3] if len(date[3]) == 4 else f"20{date[3]}"
        text = f"{year}-{month:02}-{int(date[1]):02}{text[date.end() :]}"
    try:
        time = read_time(text)
    except ValueError:
        return None
    return time if time > 0 else None  # zero is what a publisher's software writes for no date


def _month(name: str) -> int | None:
    letters = unicodedata.normalize("NFD", name.lower())
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return next((n for n, stems in enumerate(_MONTHS, 1) if bare.startswith(stems)), None)
