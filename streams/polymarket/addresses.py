"""Finds the markets that a person names: by id, by slug, or by the address of their page."""

import re
from typing import Any
from urllib.parse import urlsplit

import msgspec

from cruxd.state.records.errors import OutsideError, UserError
from cruxd.state.records.times import Now
from cruxd.state.records.world import Market
from cruxd.streams.http import Http
from cruxd.streams.polymarket.gamma import Gamma
from cruxd.streams.polymarket.listing import read_market
from cruxd.streams.polymarket.requests import Requests, failure
from cruxd.streams.polymarket.settings import PolymarketSettings

_SLUG = r"[a-z0-9][\w-]{0,300}"
_PAGE = re.compile(rf"(?:/[\w-]+)?/(event|market)/({_SLUG})(?:/({_SLUG}))?/?", re.ASCII)


class _Event(msgspec.Struct):
    markets: list[Any] = []


async def find_markets(
    http: Http, settings: PolymarketSettings, now: Now, name: str
) -> list[Market]:
    """One market, all those of an event, or none. The address is only read, and never fetched."""
    name = name.strip()
    if re.fullmatch(r"[0-9]{1,18}", name):
        return await Gamma(http, settings, now).lookup([name])
    for route in _routes(name):
        url = f"{settings.gamma_url.rstrip('/')}/{route}"
        try:
            found = await Requests(http, now).get(url, [], dict[str, Any])
            is_event = route.startswith("events")
            records = msgspec.convert(found, _Event).markets if is_event else [found]
            return [read_market(record, now()) for record in records]
        except ValueError as error:
            raise failure(url, f"sent a market that cannot be read: {error}") from None
        except OutsideError as error:
            if error.status != 404:
                raise
    return []


def _routes(name: str) -> list[str]:
    lower = name.lower()
    if re.fullmatch(_SLUG, lower, re.ASCII):
        return [f"markets/slug/{lower}", f"events/slug/{lower}"]
    try:
        page = _PAGE.fullmatch(urlsplit(lower if "//" in lower else f"//{lower}").path)
    except ValueError:
        page = None
    if not page:
        raise UserError(
            f"{name[:100]!r} names no market; give its id, or the address of its page, "
            "such as https://polymarket.com/event/EVENT/MARKET"
        )
    kind, first, market = page.groups()
    return [f"markets/slug/{market}"] if market else [f"{kind}s/slug/{first}"]
