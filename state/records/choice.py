"""How a window's draw differed from the plain one."""

from msgspec import Struct

from cruxd.state.records.rules import WINDOW_DAYS


class Choice(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    watched: int = 0  # the entries of the watch list
    include_tags: tuple[str, ...] = ()
    exclude_tags: tuple[str, ...] = ()
    days: int = WINDOW_DAYS
    spread: bool = False  # the day's quota was lowered, to make a scarce supply last


PLAIN = Choice()
