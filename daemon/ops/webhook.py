"""Posts notices to the operator's webhook. Any part of its URL may be the secret."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import aiohttp
from msgspec.structs import asdict

from cruxd.daemon.config.secrets import require_secret
from cruxd.daemon.config.settings import Config
from cruxd.results.output.terminal import plain
from cruxd.state.alerts import Notice
from cruxd.state.records.errors import OutsideError, UserError
from cruxd.state.records.times import format_time
from cruxd.streams.news.identity import is_web_address

_TIMEOUT = aiohttp.ClientTimeout(total=10)
_LINES = 10  # of text; an outage can put every window at risk at once


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)

    @classmethod
    def of(cls, config: Config) -> Self | None:
        if config.alerts is None:
            return None
        name = config.alerts.webhook_env
        url = require_secret(name, "[alerts]")
        if not is_web_address(url):
            raise UserError(f"{name} is not a web address; set it to the webhook's whole URL")
        return cls(url)

    async def post(self, notices: Sequence[Notice]) -> None:
        """Not through `Http`, whose errors and warnings quote the path and the reply."""
        alerts = [asdict(notice) | {"since": format_time(notice.since)} for notice in notices]
        body = {"text": _text(notices), "alerts": alerts}
        try:
            async with (
                aiohttp.ClientSession(timeout=_TIMEOUT) as session,
                session.post(self.url, json=body, allow_redirects=False) as reply,
            ):
                if reply.status >= 300:
                    raise OutsideError(f"the webhook answered {reply.status}")
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise OutsideError(f"cannot reach the webhook: {type(error).__name__}") from None


def _text(notices: Sequence[Notice]) -> str:
    lines = [
        plain(f"cruxd: {'over: ' if notice.status == 'resolved' else ''}{notice.message}")
        for notice in notices[:_LINES]
    ]
    if len(notices) > _LINES:
        lines.append(f"and {len(notices) - _LINES} more; see `cruxd status`")
    # A message may quote a server's error, which must not become a chat's link or mention.
    text = html.escape("\n".join(lines), quote=False)
    return text.replace("@", "@\u200b").replace("](", "]\u200b(")
