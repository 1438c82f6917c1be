"""Finds the markets that a person names: by id, by slug, or by the address of their page."""

import re
from typing import Any

import msgspec

from cruxd.state.records.errors import OutsideError, UserError
from cruxd.state.records.times import Now
from cruxd.state.records.world import Market
from cruxd.streams.http import Http
from cruxd.streams.polymarket.gamma import Gamma
from cruxd.streams.polymarket.listing import read_market
from cruxd.streams.polymarket.names import read_name
from cruxd.streams.polymarket.requests import Requests, failure
from cruxd.streams.polymarket.settings import PolymarketSettings


class _EventMarkets(msgspec.Struct):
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
            records = msgspec.convert(found, _EventMarkets).markets if is_event else [found]
            return [read_market(record, now()) for record in records]
        except ValueError as error:
            raise failure(url, f"sent a market that cannot be read: {error}") from None
        except OutsideError as error:
            if error.status != 404:
                raise
    return []


def _routes(name: str) -> list[str]:
    try:
        slug, kinds = read_name(name)
    except ValueError as error:
        raise UserError(str(error)) from None
    return [f"{kind}s/slug/{slug}" for kind in kinds]
