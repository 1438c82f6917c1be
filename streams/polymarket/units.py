"""Readings that every Polymarket API shares."""

from functools import lru_cache
from typing import TypeAlias

Number: TypeAlias = str | float | None  # as sent: usually a decimal string, and "" for absent

MICROS = 1_000_000
NEAR = 0.02  # a trade, a side of the book and a midpoint that are this close tell the same price
TELLING_MICROS = 20 * MICROS  # less cash says nothing for a price
_MAX_SHARES = 1e12


@lru_cache(maxsize=2**14)
def read_price(number: Number) -> float | None:
    """None if absent. Raises ValueError unless it is a probability."""
    if number is None or number == "":
        return None
    price = float(number)
    if not 0 <= price <= 1:
        raise ValueError(f"a price of {price}")
    return price


def cash_micros(price: Number, shares: Number) -> int | None:
    """A trade's cash, or None if a part is absent. Whole numbers add up the same in any order."""
    each = read_price(price)
    if each is None or shares is None or shares == "":
        return None
    if not 0 <= (count := float(shares)) < _MAX_SHARES:
        raise ValueError(f"a size of {count}")
    return round(each * count * MICROS)


def full_condition_id(condition_id: str) -> str:
    """Protocol V2 ids may come two digits short, a form that the other APIs refuse."""
    return condition_id.lower().ljust(66, "0")
