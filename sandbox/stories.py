"""The words of the simulated world. Its news is written in them, and its stand-in models read them.

Every place is made up.
"""

from itertools import product

from msgspec import Struct


class Theme(Struct, frozen=True):
    aim: str  # completes "Will Veltonia ..."
    topic: str  # what headlines call it
    tag: str


THEMES = (
    Theme("adopt a new constitution", "constitution", "Politics"),
    Theme("hold an early election", "election", "Politics"),
    Theme("join the customs union", "customs union", "Economy"),
    Theme("sign a border treaty", "border treaty", "World"),
    Theme("nationalise its railway", "railway", "Economy"),
    Theme("lift the state of emergency", "emergency", "Politics"),
    Theme("restart its nuclear plant", "nuclear plant", "World"),
    Theme("abandon its currency peg", "currency peg", "Economy"),
    Theme("open the northern canal", "canal", "World"),
    Theme("raise the pension age", "pension age", "Politics"),
    Theme("restructure its foreign debt", "foreign debt", "Economy"),
    Theme("declare a general amnesty", "amnesty", "Politics"),
)
SPORT = Theme("host the rowing regatta", "regatta", "Sports")
COIN = Theme("make Bitcoin legal tender", "Bitcoin", "Economy")

_STEMS = "Vel Dor Kes Mav Orl Tir Zan Bru Hax Jor Lun Nev Pel Quo Ryn Sab Ulm Wex Yar Fen"
_ENDINGS = "tonia mark dovia gard restan vania quay holm bria wick zora thia noska lund pura"
PLACES = tuple(map("".join, product(_STEMS.split(), _ENDINGS.split())))

# A ruling is one body's decision on one matter.
RULINGS = tuple(
    product(
        (
            *("Senate", "High Court", "Cabinet", "Audit Office", "State Council", "Assembly"),
            *("Budget Committee", "Ethics Panel", "Provincial Congress", "Appeals Tribunal"),
        ),
        ("funding", "timetable", "draft bill", "petition", "compromise", "inquiry", "mandate"),
    )
)
TO_RULE, APPROVES, REJECTS, PUTS_OFF = "to rule on", "approves", "rejects", "puts off"

PIVOTAL_CUES = (
    "Both camps call it decisive.",
    "The whole plan hangs on it.",
    "Officials see no way round it.",
)
MINOR_CUES = (
    "It is widely seen as a formality.",
    "The ruling is only advisory.",
    "Few expect it to change much.",
)

BACKGROUND = tuple(
    f"{who} {what}"
    for who, what in product(
        ("voters", "economists", "neighbours", "students", "mayors", "employers", "historians"),
        ("are divided over", "weigh the cost of", "await news of", "debate", "take stock of"),
    )
)
FILLER = (
    "Harvest fair draws record crowds",
    "Museum reopens its map room",
    "Ferry timetables change for the season",
    "Rare heron returns to the marshes",
    "Night market extends its hours",
)
