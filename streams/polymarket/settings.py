"""The `[polymarket]` table of the configuration."""

from typing import Annotated

from msgspec import Meta, Struct

_HTTP = r"^https?://[^/\s]"


class PolymarketSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    gamma_url: Annotated[str, Meta(description="The catalogue of markets.", pattern=_HTTP)] = (
        "https://gamma-api.polymarket.com"
    )
    clob_url: Annotated[str, Meta(description="The order books' REST API.", pattern=_HTTP)] = (
        "https://clob.polymarket.com"
    )
    data_url: Annotated[str, Meta(description="The Data API, for backfill.", pattern=_HTTP)] = (
        "https://data-api.polymarket.com"
    )
    ws_url: Annotated[str, Meta(description="The price stream.", pattern=r"^wss?://[^/\s]")] = (
        "wss://ws-subscriptions-clob.polymarket.com/ws/market"
    )
    tokens_per_connection: Annotated[
        int, Meta(description="The most tokens on one websocket; a market has two.", ge=2, le=5000)
    ] = 400
    heartbeat_seconds: Annotated[
        float,
        Meta(
            description="The time between heartbeats; a socket has three of these to answer.",
            ge=0.01,
            le=3600,
        ),
    ] = 10.0
    silence_minutes: Annotated[
        int,
        Meta(
            description="A market goes blind after this long with no price or agreeing REST book.",
            ge=1,
            le=1440,
        ),
    ] = 10
    max_spread: Annotated[
        float, Meta(description="A book with a wider spread than this has no quote.", gt=0, le=1)
    ] = 0.25
    discovery_minutes: Annotated[
        int, Meta(description="The time between sweeps of the catalogue.", ge=1)
    ] = 60
