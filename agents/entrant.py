"""Asks an outside team's agent for a crux, by a signed POST. See docs/guides/entrants.md."""

import asyncio
import hmac
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version

import aiohttp
import msgspec

from cruxd.agents.llm.chat import Meter
from cruxd.agents.llm.providers import ENTRANT_PROTOCOL, ModelSettings
from cruxd.agents.llm.scrubber import Scrubber
from cruxd.agents.llm.transport import Attempt, describe, open_session, receive
from cruxd.agents.templates import article_fields
from cruxd.state.records.benchmark import Exchange, Window
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.text import one_line
from cruxd.state.records.times import Instant, format_day, format_time
from cruxd.state.records.world import Article


def request_body(
    request_id: str, window: Window, brief: Sequence[Article], answer_by: Instant, *, trial: bool
) -> bytes:
    """What a generator is told, and no more."""
    planned_end = None if window.planned_end is None else format_time(window.planned_end)
    return msgspec.json.encode(
        {
            "version": 1,
            "id": request_id,
            "trial": trial,
            "answer_by": format_time(answer_by),
            "market": {
                "id": window.market_id,
                "question": window.question,
                "description": window.description,
                "planned_end": planned_end,
            },
            "window": {
                "start": format_time(window.start),
                "end": format_time(window.end),
                "last_day": format_day(window.last_day),
            },
            "brief": [article_fields(article) for article in brief],
        }
    )


async def ask(
    settings: ModelSettings,
    secret: str,
    meter: Meter,
    body: bytes,
    seconds: float,
    on_sent: Callable[[], None] = lambda: None,
) -> str:
    """The text of its reply. `on_sent` is called as the request goes out."""
    attempt, scrubber = Attempt(on_sent=on_sent), Scrubber(secret)
    exchange = Exchange(request=body.decode(), error="interrupted", dollars=0.0)
    call_id = await meter.reserve(ENTRANT_PROTOCOL, 0.0)
    try:
        await _post(settings, secret, body, min(seconds, settings.timeout), attempt)
        text = scrubber.reply(attempt.response or "")
        if attempt.fault or attempt.status != 200:
            said = f"answered {attempt.status}: {one_line(scrubber.failure(text))}"
            error = f"{settings.name} {attempt.fault or said}"
            exchange = msgspec.structs.replace(exchange, error=error)
            # Its Retry-After is not passed on: that would hold back its other windows' requests.
            raise OutsideError(error)
        exchange = msgspec.structs.replace(
            exchange, error=None, response=text, text=text, finish_reason="stop"
        )
        return text
    finally:
        await meter.settle(call_id, exchange)


async def _post(
    settings: ModelSettings, secret: str, body: bytes, seconds: float, attempt: Attempt
) -> None:
    timestamp = str(int(time.time()))  # the real one even in a replay: the entrant checks its age
    signature = hmac.new(secret.encode(), f"{timestamp}.".encode() + body, "sha256").hexdigest()
    headers = {
        "Content-Type": "application/json",
        "Cruxd-Timestamp": timestamp,
        "Cruxd-Signature": f"sha256={signature}",
    }
    try:
        async with (
            asyncio.timeout(seconds),
            open_session(f"cruxd/{version('cruxd')}") as session,
            session.post(
                settings.base_url or "",
                data=body,
                headers=headers,
                allow_redirects=False,
                trace_request_ctx={"attempt": attempt},
            ) as reply,
        ):
            await receive(reply, attempt)
    except aiohttp.ClientError as error:
        attempt.fault = describe(error)
    except TimeoutError:
        attempt.fault = f"did not answer in {seconds:g} s"
    except OSError as error:
        attempt.fault = describe(error)
