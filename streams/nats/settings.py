"""The `[nats]` table of the configuration."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from cruxd.state.records.settings import SettingsTable, about


class NatsSettings(SettingsTable, frozen=True, kw_only=True):
    url: Annotated[str, about("The NATS server, as nats://HOST:PORT or tls://HOST:PORT.")] = (
        "nats://127.0.0.1:4222"
    )
    user: Annotated[str, about("The user to log in as.")] = ""
    password_env: Annotated[str, about("The name of its password.")] = "NATS_PASSWORD"
    ca_file: Annotated[str, about("A private certificate authority to trust.")] = ""
    collectors: Annotated[
        bool, about("Leave the price stream and the feeds to `cruxd collect`.")
    ] = False
    patience_seconds: Annotated[
        int, about("How long a silent worker or collector is waited for.", 3, 3600)
    ] = 30

    def __post_init__(self) -> None:
        if "@" in self.url:
            raise ValueError("url holds a password; give it by user and password_env")
        if not _is_address(self.url):
            raise ValueError('url must be an address such as "tls://nats.example.org:4222"')
        if self.ca_file and not self.is_encrypted:
            raise ValueError("ca_file is set, but the address is not encrypted; begin it tls://")
        if not re.fullmatch(r"[A-Za-z0-9_-]*", self.user):
            raise ValueError("user may hold only letters, digits, - and _")
        if not self.password_env.isidentifier():
            raise ValueError("password_env must be the name of a variable, not the password itself")

    @property
    def is_encrypted(self) -> bool:
        return self.url.startswith("tls://")


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        usable = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    plain = url.isprintable() and " " not in url and not (parts.path.strip("/") or parts.query)
    return usable and plain and url.startswith(("nats://", "tls://"))
