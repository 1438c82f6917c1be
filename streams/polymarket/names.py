"""The ways in which a person names a market: by id, by slug, or by the address of its page."""

import re
from urllib.parse import urlsplit

_SLUG = r"[a-z0-9][\w-]{0,300}"
_PAGE = re.compile(rf"(?:/[\w-]+)?/(event|market)/({_SLUG})(?:/({_SLUG}))?/?", re.ASCII)


def read_name(name: str) -> tuple[str, tuple[str, ...]]:
    """The id or slug, and whether it may be a "market" or an "event". Raises ValueError."""
    lower = name.strip().lower()
    if re.fullmatch(_SLUG, lower, re.ASCII):
        return lower, ("market", "event")
    try:
        page = _PAGE.fullmatch(urlsplit(lower if "//" in lower else f"//{lower}").path)
    except ValueError:
        page = None
    if not page:
        raise ValueError(
            f"{name[:100]!r} names no market; give its id, or the address of its page, "
            "such as https://polymarket.com/event/EVENT/MARKET"
        )
    kind, first, market = page.groups()
    return (market, ("market",)) if market else (first, (kind,))
