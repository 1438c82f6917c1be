"""The `[mqtt]` table of the configuration."""

import re
from typing import Annotated
from urllib.parse import urlsplit

from cruxd.state.records.settings import SettingsTable, about

_ADDRESS = re.compile(r"mqtts?://[\w.:\[\]-]+/?")
_FILTER = re.compile(r"(?:(?:\+|[^/+#]*)/)*(?:\+|#|[^/+#]*)")


class MqttSettings(SettingsTable, frozen=True, kw_only=True):
    url: Annotated[
        str, about('The broker, as mqtt://HOST:PORT or mqtts://HOST:PORT; "" is off.')
    ] = ""
    topics: Annotated[tuple[str, ...], about("Where articles arrive. Wildcards are allowed.")] = (
        "cruxd/news",
    )
    client_id: Annotated[
        str, about("The session's name at the broker. Each daemon needs its own.", min_length=1)
    ] = "cruxd"
    user: Annotated[str, about("The user to log in as.")] = ""
    password_env: Annotated[str, about("The name of its password.")] = "MQTT_PASSWORD"
    ca_file: Annotated[str, about("A private certificate authority to trust.")] = ""

    def __post_init__(self) -> None:
        if "@" in self.url:
            raise ValueError("url holds a password; give it by user and password_env")
        if self.url and not self._has_address():
            raise ValueError('url must be an address such as "mqtt://127.0.0.1:1883"')
        if self.ca_file and not self.is_encrypted:
            raise ValueError("ca_file is set, but the address is not encrypted; begin it mqtts://")
        if not all(
            topic and topic.isprintable() and _FILTER.fullmatch(topic) for topic in self.topics
        ):
            raise ValueError('topics must each be a filter such as "wire/+/news" or "wire/#"')
        if not self.password_env.isidentifier():
            raise ValueError("password_env must be the name of a variable, not the password itself")

    @property
    def is_encrypted(self) -> bool:
        return self.url.startswith("mqtts://")

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.url)
        return parts.hostname or "", parts.port or (8883 if self.is_encrypted else 1883)

    def _has_address(self) -> bool:
        try:
            return bool(_ADDRESS.fullmatch(self.url) and self.address[0].encode("idna"))
        except ValueError:
            return False
